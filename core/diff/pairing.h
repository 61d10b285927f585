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
    /// Its key is then a slash and the whole key, and no rule can reach it.
    bool isOutsideRoots = false;
};

/// In natural order of their keys.
using TensorPairs = std::vector<TensorPair>;

TensorPairs pairByName(const Rooted &a, const Rooted &b);

/// What the request's plan makes of A, against its target. What the recipe drops is left out. A cast that the
/// request states is applied, but not the one to the target's dtype, which would hide a difference.
TensorPairs pairByPlan(const PlanRequest &request, const Plan &plan);

/// Adds the weights that lie beside a detected root, and the other candidates for it that both sides have,
/// such as an EMA copy. Training state is not compared.
void addPairsOutsideRoots(TensorPairs &pairs, const Rooted &a, const Rooted &b);

/// The plan's diagnostics, less those that only repeat what a pair shows, or that concern writing.
Diagnostics diagnosticsBesidePairs(const Plan &plan);

/// A plain value that differs. Its key is relative to the root when it lies inside, and whole otherwise.
struct ValueChange {
    std::string key;
    std::optional<Value> a;
    std::optional<Value> b;
};

std::vector<ValueChange> changedValues(const Rooted &a, const Rooted &b);
std::vector<ValueChange> changedMetadata(const Checkpoint &a, const Checkpoint &b);

} // namespace tensorgraft
