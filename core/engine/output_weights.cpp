#include "core/engine/output_weights.h"

#include "core/model/model.h"

#include <map>

namespace tensorgraft {
namespace {

/// Tokens alone do not tell 2 by 8 from 4 by 4, and only the op's arguments do.
Shape statedGrid(const std::string &expression)
{
    for (const std::string_view before : {"{grid: [", " grid: [", "resize_pos_embed: ["}) {
        const std::size_t found = expression.rfind(before);
        if (found == std::string::npos)
            continue;
        const std::size_t open = found + before.size() - 1;
        try {
            return parseYamlValue(expression.substr(open, expression.find(']', open) + 1 - open))
                .asIntegers();
        } catch (const Error &) {
            return {};
        }
    }
    return {};
}

/// A rule that names a weight's parts moves them one by one, and they are one weight again afterwards.
Composites movedAsParts(const config::Weights &weights, const Rooted &described)
{
    const std::size_t rootLength = described.wholeKey("").size();
    std::unordered_map<std::string_view, std::pair<const Composite *, const Composite::Part *>> parts;
    for (const Composite &composite : modelOf(*described.checkpoint()).composites) {
        for (const Composite::Part &part : composite.parts) {
            if (part.tensor && part.key.size() > rootLength)
                parts[std::string_view(part.key).substr(rootLength)] = {&composite, &part};
        }
    }
    std::map<std::string, std::pair<Composite, std::size_t>> found;
    for (const config::Weight &weight : weights) {
        const auto origin = parts.find(weight.source);
        if (origin == parts.end())
            continue;
        const auto [composite, part] = origin->second;
        const std::size_t module = composite->key.rfind('.') + 1;
        const std::string_view end = std::string_view(part->key).substr(std::min(module, part->key.size()));
        if (!weight.key.ends_with(end) || weight.tensor->shape() != part->tensor->shape() ||
            (weight.tensor->dtype() != part->tensor->dtype() && part == composite->parts.data()))
            continue;
        const std::string key =
            weight.key.substr(0, weight.key.size() - end.size()) + composite->key.substr(module);
        auto &[moved, lacking] =
            found
                .try_emplace(key, Composite{.kind = composite->kind, .key = key, .value = composite->value},
                             std::ranges::count_if(composite->parts,
                                                   [](const auto &one) { return one.tensor != nullptr; }))
                .first->second;
        moved.parts.push_back({weight.key, weight.tensor});
        --lacking;
    }
    Composites whole;
    for (auto &entry : found) {
        if (entry.second.second == 0)
            whole.push_back(std::move(entry.second.first));
    }
    return whole;
}

} // namespace

config::Weights outputWeights(const Plan &plan, const Rooted &described, const config::PartOwners &owners,
                              bool staysAtTop)
{
    const bool isJoined = !plan.target && described.checkpoint() != plan.source.checkpoint();
    config::Weights weights;
    weights.reserve(plan.tensors.size());
    for (const PlannedTensor &planned : plan.tensors) {
        if (!planned.tensor)
            continue;
        std::string source = plan.target ? planned.key : planned.sources.empty() ? "" : planned.sources[0];
        // Among several sources, one with a name is taken to be laid out as the first.
        if (isJoined && !described.find(source))
            source.erase(0, source.find('/') + 1);
        weights.push_back({.key = planned.key,
                           .tensor = planned.tensor,
                           .source = std::move(source),
                           .uncast = planned.beforeFinalCast,
                           .grid = statedGrid(planned.expression)});
        if (const Item *item = plan.target ? planned.firstSource : nullptr; item && item->isTensor()) {
            const Component *component = modelOf(*plan.source.checkpoint()).folder.componentOf(item->key);
            weights.back().original = item->tensor();
            weights.back().originalConfig = component ? &component->config : nullptr;
        }
    }
    std::vector<const Composite *> composites;
    composites.reserve(plan.composites.size());
    for (const auto &composite : plan.composites)
        composites.push_back(composite.get());
    config::joinParts(weights, composites, "");
    const Composites moved = movedAsParts(weights, described);
    composites.clear();
    for (const Composite &composite : moved)
        composites.push_back(&composite);
    config::joinParts(weights, composites, "");

    std::string root = staysAtTop ? "" : plan.output.root.value_or("");
    root.erase(root.find_last_not_of('/') + 1);
    for (config::Weight &weight : weights) {
        if (const auto owner = owners.find(weight.source); owner != owners.end())
            weight.source = owner->second;
        weight.key.insert(0, root.empty() ? "" : root + '/');
    }
    return weights;
}

} // namespace tensorgraft
