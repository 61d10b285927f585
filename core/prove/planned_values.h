#pragma once

#include "core/plan/plan.h"

// Whether two plans of the same files make a tensor alike.
namespace tensorgraft {

/// Equal only for tensors that are made of the same sources in the same way, whatever their rules look like.
/// Reads nothing. The final cast does not count.
std::string makingOf(const PlannedTensor &planned, const Recipe &recipe);

/// Before the final cast. Null for no tensor, and for one without data.
TensorPtr valuesOf(const PlannedTensor *planned);

enum class Extent {
    Whole,
    /// The first and the last few thousand elements. That proves nothing.
    Ends,
};

/// To the rounding of float32. False when either is null or has no values.
bool haveSameValues(const TensorPtr &a, const TensorPtr &b, Extent extent, const Context &context);

} // namespace tensorgraft
