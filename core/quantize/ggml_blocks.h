#pragma once

#include "core/tensor/tensor.h"

namespace tensorgraft {

/// What a quantisation can give a tensor, by ggml's names and numbers.
enum class GgmlType : std::uint8_t {
    F16 = 1,
    Q4_0 = 2,
    Q5_0 = 6,
    Q5_1 = 7,
    Q8_0 = 8,
    Q4_K = 12,
    Q5_K = 13,
    Q6_K = 14,
};

std::string_view ggmlTypeName(GgmlType type);
/// Throws Error for any other name.
GgmlType parseGgmlType(std::string_view name);
/// A row must be a multiple of this.
std::int64_t ggmlBlockElements(GgmlType type);

/// The bytes that GGUF stores for `weights`: uint8, with the last axis holding a row's blocks, or for F16 a
/// cast. Lazy, and the same on every processor. Reading reports a problem for a value that the type cannot
/// hold. Throws Error unless `weights` is floating and its rows are whole blocks.
TensorPtr ggmlBlocks(TensorPtr weights, GgmlType type);

} // namespace tensorgraft
