#pragma once

#include "core/ops/merging/methods.h"
#include "core/tensor/tensor.h"

namespace tensorgraft::merging {

/// What one model changes in the base, and how much of that counts.
struct TaskVector {
    double weight = 1;
    /// The share of the changes that is kept.
    double density = 1;
    /// For Pruning::ByRank: how far a chance may lie from the density.
    double epsilon = 0;
};

struct TaskMerge {
    /// One for each model after the base.
    std::vector<TaskVector> vectors;
    Pruning pruning = Pruning::None;
    bool electsSigns = false;
    bool normalize = false;
    /// Whether the changes that are kept grow to the L1 norm that all had.
    bool rescale = false;
    double lambda = 1;
    /// Decides the random draws.
    std::uint64_t stream = 0;
};

/// The base, which is first, plus the pruned and weighted changes of the others. It is float32.
TensorPtr withTaskVectors(const Tensors &models, TaskMerge how);

} // namespace tensorgraft::merging
