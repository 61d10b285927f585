#include "core/match/evidence/value_check.h"

#include "core/base/parallel.h"
#include "core/diff/value_relation.h"
#include "core/match/evidence/steps.h"
#include "core/model/parts/folded_weight.h"

namespace tensorgraft::matching {
namespace {

/// The layers in which the values showed more than a move of axes, with the link that showed it.
std::unordered_map<const Layer *, TensorLink> reworkedLayers(const LayerTree &target,
                                                             const TensorLinks &links)
{
    const Words moves = {"permute", "reshape", "split", "concat", "stack", "unstack", "tie", "cast"};
    const auto isMove = [&](const OpStep &op) { return hasWord(moves, op.name); };
    std::unordered_map<const Layer *, TensorLink> reworked;
    for (const TensorLink &link : links) {
        if (!link.method->evidence.isFromValues() || std::ranges::all_of(link.method->ops, isMove))
            continue;
        for (const std::string_view key : link.to)
            reworked.try_emplace(target.layerOf(key), link);
    }
    return reworked;
}

/// A model is often held against its own base, or what it was quantised or pruned from.
bool hasFolded(const Keys &keys, const Rooted &side)
{
    return std::ranges::any_of(keys,
                               [&](std::string_view key) { return isFoldedWeight(*side.find(key)->node); });
}

/// The targets of sure links for which the plan gives other values.
KeySet differingKeys(const TensorLinks &links, const Plan &plan, const Context &context)
{
    KeySet seen;
    Keys keys;
    for (const TensorLink &link : links) {
        context.throwIfStopped();
        if (link.method->evidence.kind == Evidence::Kind::RoundedValues || !link.method->isSure())
            continue;
        if (!link.method->evidence.isFromValues() &&
            (hasFolded(link.from, plan.source) || hasFolded(link.to, *plan.target)))
            continue;
        for (const std::string_view key : link.to) {
            const PlannedTensor *planned = plan.find(key);
            const TensorPtr made = planned ? planned->beforeFinalCast : nullptr;
            if (made && made->hasData() && isReal(made->dtype()) && plan.target->findTensor(key)->hasData() &&
                seen.insert(key).second)
                keys.push_back(key);
        }
    }
    std::vector<char> differs(keys.size());
    parallelFor(keys.size(), [&](std::size_t i, std::size_t) {
        context.throwIfStopped();
        const TensorPtr &made = plan.find(keys[i])->beforeFinalCast;
        differs[i] = relateByCast(made, plan.target->findTensor(keys[i]), {.stop = context.stop}) ? 0 : 1;
    });
    KeySet differing;
    for (std::size_t i = 0; i < keys.size(); ++i) {
        if (differs[i] != 0)
            differing.insert(keys[i]);
    }
    return differing;
}

/// Some models store a norm's weight less one.
Doubt otherValues(const TensorLink &link, const Tensor &wanted)
{
    Doubt doubt{Doubt::Kind::Values, "the target holds the source's values elsewhere, but other ones here"};
    for (const int amount : {1, -1}) {
        if (wanted.rank() != 1 || !isFloating(wanted.dtype()))
            continue;
        Alternative &offset = doubt.alternatives.emplace_back(Alternative{.ops = link.method->ops});
        offset.ops.push_back(step("add", {{"amount", amount}}));
    }
    return doubt;
}

/// A constant bias shows nothing of what was done to the rows of its weight.
Doubt unseenChange(const TensorLink &link, const TensorLink &weight)
{
    Doubt doubt{Doubt::Kind::Values,
                "its values do not show whether it is reordered or scaled as its weight is"};
    const auto suitsVector = [](const OpStep &op) {
        const Value *dim = op.arguments.find("dim");
        return !hasWord({"permute", "reshape", "rearrange"}, op.name) && (!dim || *dim == Value(0));
    };
    if (link.from.size() == weight.from.size() && link.to.size() == weight.to.size() &&
        std::ranges::all_of(weight.method->ops, suitsVector))
        doubt.alternatives.push_back({.ops = weight.method->ops});
    return doubt;
}

} // namespace

bool doubtWrongValues(const LayerTree &target, TensorLinks &links, const Plan &plan, const Context &context)
{
    const auto reworked = reworkedLayers(target, links);
    const KeySet differing = differingKeys(links, plan, context);
    bool any = false;
    for (TensorLink &link : links) {
        context.throwIfStopped();
        for (const std::string_view key : link.to) {
            const auto weight =
                link.method->evidence.isFromValues() ? reworked.end() : reworked.find(target.layerOf(key));
            if (!link.method->isSure() || (!differing.contains(key) && weight == reworked.end()))
                continue;
            Doubt doubt = differing.contains(key) ? otherValues(link, *plan.target->findTensor(key))
                                                  : unseenChange(link, weight->second);
            ownMethod(link).doubts.push_back(std::move(doubt));
            any = true;
        }
    }
    return any;
}

} // namespace tensorgraft::matching
