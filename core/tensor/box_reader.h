#pragma once

#include "core/tensor/strided_copy.h"
#include "core/tensor/tensor.h"

// A box is the elements of a tensor at an offset plus every position of some axes.
namespace tensorgraft {

/// Fetches a box with few, large reads, in bounded memory.
void readBox(const Tensor &base, std::int64_t offset, std::vector<CopyAxis> axes, std::byte *out,
             const Context &context);

/// What that takes, in bytes. A read of the base costs its length, and up to `grainBytes` of the gap after
/// it.
double workOfBox(std::vector<CopyAxis> axes, std::int64_t elementBytes, std::int64_t grainBytes);

} // namespace tensorgraft
