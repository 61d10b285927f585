#include "core/engine/rewritten_files.h"

#include "core/base/text.h"
#include "core/engine/output_weights.h"
#include "core/formats/open/ranks.h"
#include "core/model/config/follow.h"
#include "core/model/config/known.h"
#include "core/model/config/token_tables.h"
#include "core/model/model.h"
#include "core/plan/diagnostics.h"
#include "core/plan/sources.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

using Severity = Diagnostic::Severity;
using config::Change;
using config::Weight;

/// The weights that the folder's configs describe.
Rooted describedBy(const Plan &plan)
{
    if (plan.target)
        return *plan.target;
    return joinsSources(plan) ? Rooted(plan.inputs.front()) : plan.source;
}

/// Their config describes the whole, and not the first rank's parts.
bool isOfRanks(const Plan &plan)
{
    const auto has = [&](std::int64_t rank) {
        return std::ranges::any_of(plan.source.items(), [prefix = rankPrefix(rank) + '/'](const Item *item) {
            return item->key.starts_with(prefix);
        });
    };
    return !plan.target && plan.inputs.size() > 1 && has(0) && has(1);
}

/// Those in the subfolder `base`. A config that the recipe writes takes the place of the one there.
std::vector<Change> changesIn(const Checkpoint &checkpoint, const config::FolderTexts &files)
{
    const bool isForeign = std::ranges::count(config::known("foreign_formats").asList(),
                                              Value(checkpoint.contents().format)) > 0;
    std::vector<Change> changes;
    for (const Component &component : modelOf(checkpoint).folder.components) {
        if (component.prefix.starts_with(files.base()))
            changes.push_back({.component = component, .describesBefore = !isForeign});
    }
    for (const std::string name : {"adapter_config.json", "config.json"}) {
        if (!files.isFromRecipe(files.base() + name))
            continue;
        std::erase_if(changes, [&](const Change &change) { return change.component.prefix == files.base(); });
        changes.push_back({.component = {files.base(), name == "config.json" ? "transformers" : "peft", name},
                           .describesBefore = false});
    }
    return changes;
}

/// The one whose prefix, without `base`, is the longest that the text starts with; null when there is none.
Change *ownerOf(std::vector<Change> &changes, const std::string &base, std::string_view text)
{
    Change *owner = nullptr;
    for (Change &change : changes) {
        const std::string_view prefix = std::string_view(change.component.prefix).substr(base.size());
        if (text.starts_with(prefix) &&
            (!owner || change.component.prefix.size() > owner->component.prefix.size()))
            owner = &change;
    }
    return owner;
}

void shareWeights(config::Weights weights, config::Weights Change::*side, std::vector<Change> &changes,
                  const std::string &base)
{
    for (Weight &weight : weights) {
        Change *owner = ownerOf(changes, base, weight.key);
        if (!owner)
            continue;
        const std::size_t length = owner->component.prefix.size() - base.size();
        weight.key.erase(0, length);
        weight.source.erase(0, ownerOf(changes, base, weight.source) == owner ? length : std::string::npos);
        (owner->*side).push_back(std::move(weight));
    }
}

void sharePatch(const Value::Map &patch, std::vector<Change> &changes, config::FolderTexts &files)
{
    for (const Field &field : patch) {
        Change *owner = ownerOf(changes, files.base(), field.name);
        const std::string path =
            owner ? field.name.substr(owner->component.prefix.size() - files.base().size()) : "";
        if (owner && path.empty() && field.value.isMap()) {
            std::ranges::copy(field.value.asMap(), std::back_inserter(owner->patch));
        } else if (owner && path.find('/') == std::string::npos &&
                   files.has(owner->component.prefix + owner->component.configName)) {
            owner->patch.push_back({path, field.value});
        } else {
            std::vector<std::string> names;
            names.reserve(changes.size());
            for (const Change &change : changes)
                names.push_back(change.component.prefix + change.component.configName);
            files.tell(Severity::Problem,
                       fmt::format("output.config sets {}, but {}", field.name,
                                   names.empty()
                                       ? "the folder has no config; write one with output.files"
                                       : "that is in none of the folder's configs (" + listSome(names, 8) +
                                             "); start it with its subfolder and a slash"));
        }
    }
}

} // namespace

void rewriteFiles(const Plan &plan, FileTexts &files, Diagnostics &diagnostics, const Context &context)
{
    // Tensors are then lacking, and the config would only repeat it.
    if (hasFatal(plan.diagnostics))
        return;
    const Rooted described = describedBy(plan);
    const Checkpoint &checkpoint = *described.checkpoint();
    const Model &model = modelOf(checkpoint);
    // A root may be one component of a pipeline, which then is the whole output.
    const std::string root = described.wholeKey("");
    const bool isComponent = std::ranges::count(model.folder.components, root, &Component::prefix) > 0;
    const std::string base = isComponent ? root : "";
    config::FolderTexts texts(model.folder.components.empty() ? nullptr : checkpoint.folder(), base, files,
                              diagnostics);
    for (const Field &file : plan.output.files) {
        if (file.value == Value(false))
            texts.leaveOut(base + file.name);
    }
    std::vector<Change> changes = changesIn(checkpoint, texts);
    for (Change &change : changes)
        change.describesBefore = change.describesBefore && !isOfRanks(plan);
    sharePatch(plan.output.config, changes, texts);
    if (changes.empty() && plan.output.tokens.isNull())
        return;

    config::PartOwners owners;
    shareWeights(config::weightsOf(described, model.composites, &owners), &Change::before, changes, base);
    config::Weights after = outputWeights(plan, described, owners, isComponent);
    if (plan.output.tokens.isList()) {
        Change *top = ownerOf(changes, base, "");
        config::NewTokens added = config::addTokens(plan.output.tokens.asList(), after,
                                                    top ? top->component.config : Value(), texts);
        if (top)
            top->newTokens = std::move(added);
    }
    shareWeights(std::move(after), &Change::after, changes, base);
    for (Change &change : changes) {
        // What the recipe writes need not be a config, unless it is to be patched.
        const std::string path = change.component.prefix + change.component.configName;
        const bool isOtherText =
            texts.isFromRecipe(path) && change.patch.empty() && !trimmed(texts.read(path)).starts_with('{');
        if (!change.after.empty() && !isOtherText)
            config::followTensors(std::move(change), texts, context);
    }
    texts.close();
}

void reportUnwrittenFiles(const Plan &plan, Diagnostics &diagnostics)
{
    if (!plan.output.config.empty())
        diagnostics.push_back(
            {Severity::Note, "left_out", "the recipe also patches the config, when the output ends with /"});
    if (plan.output.tokens.isList() && !plan.output.tokens.asList().empty())
        diagnostics.push_back(
            {Severity::Problem, "config",
             "one file cannot hold the tokenizer that is to gain the tokens; end the output with /"});
}

} // namespace tensorgraft
