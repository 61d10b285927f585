#include "core/plan/adapter_tokenizer.h"

#include "core/formats/open/libraries.h"
#include "core/model/adapters/adapter_configs.h"
#include "core/model/adapters/adapter_keys.h"
#include "core/model/config/token_ids.h"
#include "core/model/model.h"
#include "core/plan/diagnostics.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

constexpr std::int64_t maxTokenizerBytes = 256'000'000;
constexpr const char *settingsName = "tokenizer_config.json";

using Ids = std::unordered_map<std::string, std::int64_t>;

/// Empty where its files do not tell.
Ids idsIn(const FolderPtr &folder)
{
    try {
        return config::tokenIdsIn(folder).value_or(config::TokenIds()).ids;
    } catch (const Error &) {
        return {};
    }
}

/// The adapter's files that differ from the base's, and `false` for those of the base that would override
/// them.
Value::Map changedFiles(const Folder &adapter, const Folder &base)
{
    Value::Map files;
    for (const Value &name : adapterData("tokenizer_files").asList()) {
        if (auto text = config::tokenizerText(adapter, name.asText(), maxTokenizerBytes);
            text && text != config::tokenizerText(base, name.asText(), maxTokenizerBytes))
            files.push_back({name.asText(), std::move(*text)});
    }
    const auto leaveOut = [&](const char *name, bool isStated) {
        if (!files.empty() && isStated && base.hasFile(name) && !adapter.hasFile(name))
            files.push_back({name, false});
    };
    leaveOut("chat_template.jinja", configOrNull(adapter, settingsName).find("chat_template") != nullptr);
    for (const char *name : {"special_tokens_map.json", "added_tokens.json"})
        leaveOut(name, adapter.hasFile(settingsName) && adapter.hasFile("tokenizer.json"));
    return files;
}

std::string specialToken(const Value &settings, const std::string &role)
{
    return settings.find(role) ? config::contentOf(settings.at(role)) : "";
}

void followSpecialTokens(const FolderPtr &adapter, const Folder &base, const Recipe &recipe, Plan &plan)
{
    const Value now = configOrNull(*adapter, settingsName);
    const Value before = configOrNull(base, settingsName);
    for (const std::string role : {"bos_token", "eos_token"}) {
        const std::string token = specialToken(now, role);
        if (token.empty() || token == specialToken(before, role) ||
            std::ranges::count(recipe.output.config, role + "_id", &Setting::name) > 0)
            continue;
        if (const Ids ids = idsIn(adapter); ids.contains(token))
            plan.output.config.push_back({role + "_id", ids.at(token)});
    }
}

} // namespace

void takeAdaptersTokenizer(const PlanRequest &request, Plan &plan)
{
    const Checkpoint &base = *request.sources.front().checkpoint;
    if (!modelOf(base).folder.componentOf("") || isSavedAdapter(base))
        return;
    std::vector<FolderPtr> folders;
    for (const PlanSource &source : std::span(request.sources).subspan(1)) {
        if (isSavedAdapter(*source.checkpoint) &&
            !changedFiles(*source.checkpoint->folder(), *base.folder()).empty())
            folders.push_back(source.checkpoint->folder());
    }
    if (folders.empty())
        return;
    // Of several, one with tokens of its own goes before those that were only saved anew.
    FolderPtr chosen = folders.back();
    const Ids former = folders.size() > 1 ? idsIn(base.folder()) : Ids();
    Ids own;
    for (const FolderPtr &folder : folders.size() > 1 ? folders : std::vector<FolderPtr>()) {
        Ids ids = idsIn(folder);
        if (ids.empty() || ids == former)
            continue;
        if (!own.empty() && ids != own)
            plan.diagnostics.push_back(
                {Diagnostic::Severity::Problem, "adapter",
                 fmt::format("{} and {} were trained with different tokens, and the output "
                             "would have the second's",
                             chosen->path(), folder->path())});
        own = std::move(ids);
        chosen = folder;
    }
    std::vector<std::string> names;
    for (Field &file : changedFiles(*chosen, *base.folder())) {
        if (std::ranges::count(request.recipe.output.files, file.name, &Setting::name) > 0)
            continue;
        if (file.value.isText())
            names.push_back(file.name);
        plan.output.files.push_back(std::move(file));
    }
    followSpecialTokens(chosen, *base.folder(), request.recipe, plan);
    summarise(plan.diagnostics, Diagnostic::Severity::Note, "adapter", names, "file",
              "of the tokenizer taken from the adapter, which was trained with it");
}

} // namespace tensorgraft
