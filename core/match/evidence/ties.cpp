#include "core/match/evidence/ties.h"

#include "core/diff/value_relation.h"
#include "core/tensor/cast.h"

#include <fmt/core.h>

namespace tensorgraft::matching {
namespace {

bool areComparable(const Tensor &a, const Tensor &b)
{
    return a.hasData() && b.hasData() && isReal(a.dtype()) && isReal(b.dtype()) && a.shape() == b.shape();
}

bool areCopies(const Tensor &a, const Tensor &b, const Context &context)
{
    return areComparable(a, b) && a.dtype() == b.dtype() && haveSameElements(a, b, context);
}

} // namespace

KeySet duplicatesIn(const LayerTree &source, const KeySet &linked, const Taken &taken, bool readsValues,
                    const Context &context)
{
    // A model has a head of a few tensors, and a token table or two. Comparing more would cost their square.
    constexpr std::size_t mostTables = 16;
    std::unordered_set<const Tensor *> reached;
    Tensors tables;
    for (const Layer *layer : source.layers()) {
        context.throwIfStopped();
        for (const Member &member : layer->members) {
            if (!linked.contains(member.key))
                continue;
            reached.insert(member.tensor.get());
            // A head's bias may lie beside it too.
            const bool isOfHead = layer->repeats == 0 && layer->says("head");
            if (readsValues && tables.size() < mostTables && (isOfHead || layer->isOftenTied()))
                tables.push_back(member.tensor);
        }
    }
    KeySet found;
    for (const Layer *layer : source.layers()) {
        context.throwIfStopped();
        for (const Member &member : layer->members) {
            const auto isCopy = [&](const TensorPtr &table) {
                return areCopies(*member.tensor, *table, context);
            };
            if (!taken.sources.contains(member.key) &&
                (reached.contains(member.tensor.get()) ||
                 (layer->isOftenTied() && std::ranges::any_of(tables, isCopy))))
                found.insert(member.key);
        }
    }
    return found;
}

Diagnostics brokenTies(const Plan &plan, const Context &context)
{
    std::unordered_map<const Tensor *, const PlannedTensor *> fillers(plan.tensors.size());
    Diagnostics problems;
    for (const PlannedTensor &planned : plan.tensors) {
        context.throwIfStopped();
        const TensorPtr wanted = plan.target->findTensor(planned.key);
        if (!wanted || !planned.beforeFinalCast)
            continue;
        const PlannedTensor &twin = *fillers.try_emplace(wanted.get(), &planned).first->second;
        const TensorPtr &a = planned.beforeFinalCast;
        const TensorPtr &b = twin.beforeFinalCast;
        if (a != b && areComparable(*a, *b) && isReal(wanted->dtype()) &&
            !haveSameElements(*cast(a, wanted->dtype()), *cast(b, wanted->dtype()), {.stop = context.stop}))
            problems.push_back({Diagnostic::Severity::Problem, "untied",
                                fmt::format("{}: the target ties it to {}, but their sources differ, and the "
                                            "model would keep only one",
                                            planned.key, twin.key),
                                planned.key});
    }
    return problems;
}

} // namespace tensorgraft::matching
