#include "core/merge/merge_recipe.h"

#include "core/base/text.h"
#include "core/merge/merge_settings.h"
#include "core/merge/rules.h"
#include "core/merge/weights.h"
#include "core/recipe/format_recipe.h"

#include <fmt/core.h>

namespace tensorgraft::merging {
namespace {

constexpr std::string_view sourcesHeading = "# The sources, in this order:";
constexpr std::string_view sourceMargin = "#   ";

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

MergeDraft::MergeDraft(const MergeConfig &config, const Members &members)
    : m_members(members), m_start{.description = descriptionOf(config.method->name, std::ssize(members)),
                                  .unmatched = Recipe::Unmatched::Error},
      m_found(checkConfigsAgree(members))
{
    Recipe &recipe = m_start;
    std::optional<Vocabulary> vocabulary;
    if (config.tokenizer && !shareASentencePieceModel(*config.tokenizer, members))
        vocabulary.emplace(config, members, recipe);
    else
        std::ranges::move(checkTokenizersAgree(config, members), std::back_inserter(m_found));
    setChatTemplate(config, members, vocabulary ? vocabulary->folder() : tokenizerFolderOf(members[0]),
                    recipe.output);
    m_weights = mergedWeights(config, members, vocabulary ? &*vocabulary : nullptr, m_found);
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
}

Recipe MergeDraft::recipe(const MergeConfig &config, std::int64_t seed, Diagnostics &diagnostics) const
{
    Recipe recipe = m_start;
    recipe.seed = seed;
    std::ranges::copy(m_found, std::back_inserter(diagnostics));
    addRules(m_weights, config, m_members, recipe, diagnostics);

    // A comment, so that where the models lie changes neither the hash nor the output.
    std::string sources = fmt::format("{}\n", sourcesHeading);
    for (const Member &member : m_members)
        sources += fmt::format("{}{}={}\n", sourceMargin, member.source.prefix, printable(member.label));
    return parseRecipe(sources + formatRecipe(recipe), "merge");
}

std::string descriptionOf(std::string_view method, std::int64_t models)
{
    return fmt::format("A merge of {} by {}", counted(models, "model"), method);
}

bool isMergesLet(const Setting &let)
{
    return namesListOfRules(let.name) || namesRunsOfRows(let.name);
}

std::string takeSourceList(std::string &text)
{
    const std::size_t start = text.find(fmt::format("{}\n", sourcesHeading));
    if (start == std::string::npos)
        return {};
    std::size_t end = start;
    for (std::size_t model = 0;; ++model) {
        end = std::min(text.find('\n', end), text.size() - 1) + 1;
        if (!std::string_view(text).substr(end).starts_with(
                fmt::format("{}{}=", sourceMargin, prefixOfModel(model))))
            break;
    }
    std::string list = text.substr(start, end - start);
    text.erase(start, end - start);
    return list;
}

} // namespace tensorgraft::merging
