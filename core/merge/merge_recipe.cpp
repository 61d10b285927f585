#include "core/merge/merge_recipe.h"

#include "core/base/text.h"
#include "core/merge/weights.h"
#include "core/recipe/format_recipe.h"

#include <fmt/core.h>

namespace tensorgraft::merging {
namespace {

std::optional<DType> outputDType(const MergeConfig &config, const Members &members)
{
    if (config.outDtype || config.dtype)
        return config.outDtype ? config.outDtype : config.dtype;
    // A dtype is what has quantised weights decoded. Their codes cannot be merged, nor mixed with other
    // models'.
    for (const Member &member : members) {
        const auto quantised = std::ranges::find_if(member.weights, &config::Weight::isQuantised);
        if (quantised != member.weights.end() && members.size() > 1)
            return (members[0].embedding() ? *members[0].embedding() : *quantised).tensor->dtype();
    }
    return std::nullopt;
}

/// Their ids cannot be told then, and need not be.
bool shareASentencePieceModel(const TokenizerSetting &setting, const Members &members)
{
    const FolderPtr first = tokenizerFolderOf(members[0]);
    return first && !first->hasFile("tokenizer.json") && setting.path.empty() && setting.tokens.empty() &&
           setting.padToMultipleOf == 1 && std::ranges::all_of(members, [&](const Member &member) {
               const FolderPtr folder = tokenizerFolderOf(member);
               return folder && haveSameFile(*first, *folder, "tokenizer.model") &&
                      haveSameTokenizer(*first, *folder);
           });
}

} // namespace

Recipe mergeRecipe(const MergeConfig &config, const Members &members, std::int64_t seed,
                   Diagnostics &diagnostics)
{
    Recipe recipe{.seed = seed, .unmatched = Recipe::Unmatched::Error};
    std::ranges::move(checkConfigsAgree(members), std::back_inserter(diagnostics));
    std::optional<Vocabulary> vocabulary;
    if (config.tokenizer && !shareASentencePieceModel(*config.tokenizer, members))
        vocabulary.emplace(config, members, recipe);
    else
        std::ranges::move(checkTokenizersAgree(config, members), std::back_inserter(diagnostics));
    setChatTemplate(config, members, vocabulary ? vocabulary->folder() : tokenizerFolderOf(members[0]),
                    recipe.output);
    addRules(mergedWeights(config, members, vocabulary ? &*vocabulary : nullptr, diagnostics), members,
             recipe);
    if (const std::optional<DType> dtype = outputDType(config, members))
        recipe.output.dtype.value = dtypeName(*dtype);
    const FolderPtr folder = tokenizerFolderOf(members[0]);
    for (const Value &name : mergingData("about_one_model").asList()) {
        if (folder && folder->hasFile(name.asText()))
            recipe.output.files.push_back({name.asText(), false});
    }
    // So that the job knows its inputs.
    for (const FileStamp &file : vocabulary ? vocabulary->folder()->openedFiles() : std::vector<FileStamp>())
        folder->openTrusted(file.path);
    recipe.description =
        fmt::format("A merge of {} by {}", counted(std::ssize(members), "model"), config.method->name);

    // A comment, so that where the models lie changes neither the hash nor the output.
    std::string sources = "# The sources, in this order:\n";
    for (const Member &member : members)
        sources += fmt::format("#   {}={}\n", member.source.prefix, printable(member.label));
    return parseRecipe(sources + formatRecipe(recipe), "merge");
}

} // namespace tensorgraft::merging
