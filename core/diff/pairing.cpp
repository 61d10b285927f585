#include "core/diff/pairing.h"

#include "core/base/json.h"
#include "core/base/text.h"

#include <map>
#include <set>
#include <unordered_set>

namespace tensorgraft {
namespace {

/// Adds the tensors of B that have no pair yet, and sorts.
TensorPairs completed(TensorPairs pairs, const Rooted &b)
{
    TensorPairs onlyInB;
    std::unordered_set<std::string_view> paired;
    for (const TensorPair &pair : pairs) {
        if (pair.b)
            paired.insert(pair.key);
    }
    for (const Item *item : b.items()) {
        if (item->isTensor() && !paired.contains(b.keyOf(*item)))
            onlyInB.push_back({.key = std::string(b.keyOf(*item)), .b = item->tensor()});
    }
    std::ranges::move(onlyInB, std::back_inserter(pairs));
    std::ranges::stable_sort(pairs, naturalLess, &TensorPair::key);
    return pairs;
}

} // namespace

TensorPairs pairByName(const Rooted &a, const Rooted &b)
{
    TensorPairs pairs;
    for (const Item *item : a.items()) {
        const std::string key(a.keyOf(*item));
        if (item->isTensor())
            pairs.push_back({key, item->tensor(), b.findTensor(key), {key}});
    }
    return completed(std::move(pairs), b);
}

TensorPairs pairByPlan(const PlanRequest &request, const Plan &plan)
{
    std::unordered_map<std::string_view, std::string_view> problems;
    for (const Diagnostic &diagnostic : plan.diagnostics) {
        if (diagnostic.severity == Diagnostic::Severity::Problem)
            problems.emplace(diagnostic.key, diagnostic.message);
    }
    const bool castIsStated = request.dtype || !request.recipe.output.dtype.value.isNull();

    TensorPairs pairs;
    for (const PlannedTensor &planned : plan.tensors) {
        TensorPair pair{planned.key, planned.beforeFinalCast, plan.target->findTensor(planned.key),
                        planned.sources, planned.rule};
        if (!planned.tensor)
            pair.failure =
                problems.contains(planned.key) ? problems.at(planned.key) : "the recipe cannot make it";
        else if (castIsStated && isFloating(pair.a->dtype()))
            pair.a = planned.tensor;
        pairs.push_back(std::move(pair));
    }
    for (const std::string &key : plan.unused)
        pairs.push_back({.key = key, .a = plan.source.findTensor(key), .sources = {key}});
    return completed(std::move(pairs), *plan.target);
}

void addPairsOutsideRoots(TensorPairs &pairs, const Rooted &a, const Rooted &b)
{
    std::set<std::string> keys;
    for (const auto &[side, other] : {std::pair(&a, &b), std::pair(&b, &a)}) {
        // A recipe that names a root means to leave the rest, but two copies of that can still differ.
        for (const Item *item : weightsOutside(*side)) {
            if (side->isDetected() || other->checkpoint()->find(item->key))
                keys.insert(item->key);
        }
        for (const Item &item : side->checkpoint()->items()) {
            const auto holds = [&](const std::string &root) { return item.key.starts_with(root + '/'); };
            if (item.isTensor() && !side->contains(item) && other->checkpoint()->find(item.key) &&
                std::ranges::any_of(side->otherRoots(), holds))
                keys.insert(item.key);
        }
    }
    if (keys.empty())
        return;

    // One side may have such a key inside its root, where it has found no partner.
    std::erase_if(pairs, [&](const TensorPair &pair) {
        const bool isAsStored = !pair.a || pair.a == a.findTensor(pair.key);
        return !pair.a != !pair.b && pair.failure.empty() && isAsStored &&
               keys.contains((pair.a ? a : b).wholeKey(pair.key));
    });
    const auto tensorOf = [](const Rooted &side, const std::string &key) {
        const Item *item = side.checkpoint()->find(key);
        return item ? item->tensor() : nullptr;
    };
    for (const std::string &key : keys)
        pairs.push_back(
            {.key = '/' + key, .a = tensorOf(a, key), .b = tensorOf(b, key), .isOutsideRoots = true});
    std::ranges::stable_sort(pairs, naturalLess, &TensorPair::key);
}

Diagnostics diagnosticsBesidePairs(const Plan &plan)
{
    const std::unordered_set<std::string_view> needless = {
        "shape", "unfilled", "not_in_target", "unused",       "no_data",
        "dtype", "cast",     "left_out",      "outside_root", "empty"};
    Diagnostics diagnostics;
    std::ranges::copy_if(plan.diagnostics, std::back_inserter(diagnostics),
                         [&](const Diagnostic &diagnostic) { return !needless.contains(diagnostic.kind); });
    return diagnostics;
}

std::vector<ValueChange> changedValues(const Rooted &a, const Rooted &b)
{
    std::map<std::pair<bool, std::string>, ValueChange> byKey;
    const auto collect = [&](const Rooted &side, std::optional<Value> ValueChange::*slot) {
        for (const Item &item : side.checkpoint()->items()) {
            if (item.isTensor())
                continue;
            const std::string key(side.contains(item) ? side.keyOf(item) : item.key);
            ValueChange &change = byKey[{side.contains(item), key}];
            change.key = key;
            change.*slot = plainValue(*item.node);
        }
    };
    collect(a, &ValueChange::a);
    collect(b, &ValueChange::b);

    std::vector<ValueChange> changes;
    for (auto &[key, change] : byKey) {
        // As text too, since NaN does not equal itself.
        if (!change.a || !change.b || (*change.a != *change.b && toJson(*change.a) != toJson(*change.b)))
            changes.push_back(std::move(change));
    }
    std::ranges::stable_sort(changes, naturalLess, &ValueChange::key);
    return changes;
}

std::vector<ValueChange> changedMetadata(const Checkpoint &a, const Checkpoint &b)
{
    std::map<std::string_view, ValueChange> byName;
    for (const auto &[name, text] : a.contents().metadata)
        byName[name].a = text;
    for (const auto &[name, text] : b.contents().metadata)
        byName[name].b = text;

    std::vector<ValueChange> changes;
    for (auto &[name, change] : byName) {
        if (change.a != change.b)
            changes.emplace_back(std::move(change)).key = name;
    }
    return changes;
}

} // namespace tensorgraft
