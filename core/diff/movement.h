#pragma once

#include "core/diff/explain.h"

namespace tensorgraft {

/// For two tensors of one shape that no op relates: the few rows or columns that changed, or the low rank of
/// the change. Both are seen as asMatrix() has them. Other changes cost only a sample.
std::optional<Explanation> explainMovement(const TensorPtr &a, const TensorPtr &b, const Context &context);

} // namespace tensorgraft
