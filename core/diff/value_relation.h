#pragma once

#include "core/diff/explain.h"

// How two real tensors of one shape relate element by element.
namespace tensorgraft {

/// Bit for bit, except that any NaN equals any other. The dtypes are the same.
bool haveSameElements(const Tensor &a, const Tensor &b, const Context &context);

/// The dtype in which two tensors are equal when one is a cast of the other.
DType coarserDType(DType a, DType b);

/// The same values, perhaps cast. When they are the very same, the explanation has no summary.
std::optional<Explanation> relateByCast(const TensorPtr &a, const TensorPtr &b, const Context &context);

/// As relateByCast(), or else a scale or an offset.
std::optional<Explanation> relateValues(const TensorPtr &a, const TensorPtr &b, const Context &context);

} // namespace tensorgraft
