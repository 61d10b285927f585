#pragma once

#include "core/tensor/tensor.h"

namespace tensorgraft {

/// `base + left @ right`, lazy and rounded() to the dtype of `base`, whose shape may be any with the
/// product's elements. A low rank takes one pass, and no LibTorch. Reading reports a problem where a finite
/// element of `base` does not stay so.
TensorPtr plusProduct(const TensorPtr &base, const TensorPtr &left, const TensorPtr &right);

} // namespace tensorgraft
