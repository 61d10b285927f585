#pragma once

#include "core/plan/plan.h"

namespace tensorgraft {

/// What A and B hold under one key, relative to the roots.
struct TensorPair {
    std::string key;
    /// Null where that side lacks the key.
    TensorPtr a;
    TensorPtr b;
    /// The tensors of A's file that `a` is made of, and the index of the rule that makes it, or -1.
    std::vector<std::string> sources;
    int rule = -1;
    /// Why the recipe could not make `a`.
    std::string failure;
};

/// In natural order of their keys.
using TensorPairs = std::vector<TensorPair>;

TensorPairs pairByName(const Rooted &a, const Rooted &b);

/// What the request's plan makes of A, against its target. What the recipe drops is left out. A cast that the
/// request states is applied, but not the one to the target's dtype, which would hide a difference.
TensorPairs pairByPlan(const PlanRequest &request, const Plan &plan);

/// The plan's diagnostics, less those that only repeat what a pair shows, or that concern writing.
Diagnostics diagnosticsBesidePairs(const Plan &plan);

/// A plain value that differs. Its key is relative to the root when it lies inside, and whole otherwise.
struct ValueChange {
    std::string key;
    std::optional<Value> a;
    std::optional<Value> b;
};

std::vector<ValueChange> changedValues(const Rooted &a, const Rooted &b);

} // namespace tensorgraft
