#pragma once

#include "core/tensor/tensor.h"

namespace tensorgraft {

/// A matrix as E4M3 codes, and for each block of 128 by 128 the float32 that its codes are multiplied with.
struct Float8Blocks {
    TensorPtr codes;
    TensorPtr scales;
};

/// Some loaders keep only a scale's exponent.
enum class Float8Scales { Any, PowersOfTwo };

/// Whether it is a matrix of floats in whole blocks.
bool fitsFloat8Blocks(const Tensor &weights);

/// Lazy, with the bits that transformers' quantiser gives. Reading reports a problem for a NaN or an
/// infinity. Throws Error unless `weights` fits.
Float8Blocks float8Blocks(const TensorPtr &weights, Float8Scales scales = Float8Scales::Any);

/// Whether it is such `scales`. Read soon after their codes, they need not read the matrix again.
bool isFloat8Scales(const Tensor &tensor);

} // namespace tensorgraft
