#include "core/plan/adapter_check.h"

#include "core/base/text.h"
#include "core/model/adapters/adapter_configs.h"
#include "core/model/adapters/adapter_keys.h"
#include "core/model/model.h"
#include "core/plan/adapter_tokenizer.h"
#include "core/plan/diagnostics.h"
#include "core/plan/merge_rule_check.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

/// By key, the adapters' tensors that the rules saw unmerged.
std::unordered_map<std::string, const Composite *> unmergedParts(const Rooted &seen, const Plan &plan)
{
    std::unordered_map<std::string, const Composite *> parts;
    for (const Composite &composite : modelOf(*plan.source.checkpoint()).composites) {
        if (composite.kind != Composite::Kind::Merged)
            continue;
        // One that has no base starts with a tensor of the adapter, and has no settings.
        for (const Composite::Part &part :
             std::span(composite.parts).subspan(composite.settings.isNull() ? 0 : 1)) {
            if (seen.findTensor(part.key))
                parts[part.key] = &composite;
        }
    }
    return parts;
}

void removeUnmerged(const Rooted &seen, const std::unordered_set<const Tensor *> &spent, Mapping &mapping,
                    Plan &plan)
{
    auto parts = unmergedParts(seen, plan);
    if (parts.empty())
        return;
    // A rule that also moves the base's tensors meets the adapter's by chance.
    std::unordered_set<int> general = {-1};
    for (const Draft &draft : mapping.drafts) {
        if (draft.sources.size() == 1 && !parts.contains(draft.sources[0]))
            general.insert(draft.rule);
    }
    const auto isByChance = [&](const Draft &draft) {
        return draft.sources.size() == 1 && general.contains(draft.rule);
    };
    for (const Draft &draft : mapping.drafts) {
        for (const std::string &key : isByChance(draft) ? std::vector<std::string>() : draft.sources)
            parts.erase(key);
    }
    std::erase_if(parts, [&](const auto &part) {
        const Item *item = seen.find(part.first);
        return mapping.dropped.contains(item) && !mapping.swept.contains(item);
    });
    std::erase_if(mapping.drafts,
                  [&](const Draft &draft) { return isByChance(draft) && parts.contains(draft.sources[0]); });

    std::map<std::string, std::vector<std::string>> byCause;
    for (const Item *item : seen.items()) {
        const auto part = parts.find(item->key);
        if (part == parts.end())
            continue;
        mapping.dropped.insert(item);
        const std::string &obstacle = part->second->obstacle;
        if (!spent.contains(item->tensor().get()))
            byCause[obstacle.empty() ? "a rule takes that weight part by part; give it these too, or remove "
                                       "it, since the adapter is merged without one"
                                     : obstacle]
                .push_back(item->key);
    }
    for (const auto &[cause, keys] : byCause) {
        plan.diagnostics.push_back(
            {.kind = "adapter",
             .message = fmt::format("{} of an adapter cannot be merged ({}): {}",
                                    counted(std::ssize(keys), "tensor"), listSome(keys, 2), cause),
             .sourceKey = keys[0]});
    }
}

/// The layers that share a fused module are merged all, or none.
void checkFused(const Rooted &seen, Plan &plan)
{
    std::vector<std::string> keys;
    for (const Composite &composite : modelOf(*plan.source.checkpoint()).composites) {
        const Value *halves = composite.settings.find("borrowed");
        if (!halves)
            continue;
        const bool isMerged = composite.value && seen.findTensor(composite.key) == composite.value;
        if (std::ranges::any_of(halves->asList(), [&](const Value &half) {
                return isMerged == (seen.findTensor(half.asText()) != nullptr);
            }))
            keys.push_back(composite.key);
    }
    summarise(plan.diagnostics, Diagnostic::Severity::Problem, "adapter", keys, "weight",
              "would not fare like the other layers that the adapter has fused with them",
              "; give them halves of their own with `lora convert --to diffusers`");
}

void noteDecoded(Plan &plan)
{
    std::vector<std::string> keys;
    for (const Composite &composite : modelOf(*plan.source.checkpoint()).composites) {
        if (composite.kind == Composite::Kind::Merged && composite.settings.find("decoded"))
            keys.push_back(composite.key);
    }
    summarise(plan.diagnostics, Diagnostic::Severity::Note, "decoded", keys, "quantised weight",
              "decoded, since those that the adapter changes are");
}

} // namespace

void checkAdapters(const PlanRequest &request, const Rooted &seen, Mapping &mapping, Plan &plan)
{
    const auto hasAdapter = [](const PlanSource &source) {
        return modelOf(*source.checkpoint).adapter != nullptr;
    };
    if (request.reverse || std::ranges::none_of(request.sources, hasAdapter) ||
        failsRequirement(plan.diagnostics))
        return;
    removeUnmerged(seen, checkMergeRules(request, mapping, plan), mapping, plan);
    checkFused(seen, plan);
    noteDecoded(plan);
    if (!plan.target)
        takeAdaptersTokenizer(request, plan);
}

} // namespace tensorgraft
