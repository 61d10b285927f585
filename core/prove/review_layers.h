#pragma once

#include "core/prove/review.h"

// Where a recipe under review makes the models diverge.
namespace tensorgraft::proving {

/// A tensor that the student's graph reads.
struct ReviewedTensor {
    std::string key;
    compute::ValueId value;
    /// By the recipe, and by the mapping that was found. Either may be null.
    TensorPtr own;
    TensorPtr found;
};

/// False when an op fails, as wrong tensors can make one: an index out of range does.
bool canRun(const std::function<void()> &work);

/// Fills in the review's `layers`, `divergence` and `suspects`. `sourceOf` is as for layerErrors().
void measureLayers(Review &review, const Models &models, const std::vector<ReviewedTensor> &tensors,
                   const std::function<std::string(const std::string &)> &sourceOf,
                   const std::vector<std::string> &suspects);

} // namespace tensorgraft::proving
