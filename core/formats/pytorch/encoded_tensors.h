#pragma once

#include "core/tensor/tensor.h"

// Tensors whose values torch stores indirectly. They are decoded when they are read. Each function throws
// Error when its arguments do not fit together.
namespace tensorgraft::pytorch {

/// Applies the negation and conjugation that torch noted but left undone.
TensorPtr withSignsApplied(TensorPtr base, bool negated, bool conjugated);

/// The integers packed in each byte, lowest bits first.
TensorPtr unpacked(TensorPtr bytes, int perByte);

struct Quantisation {
    /// "qint8".
    std::string name;
    /// Of rank 0, or with one number for each position along `axis`.
    TensorPtr scales;
    TensorPtr zeroPoints;
    std::optional<std::int64_t> axis;
};

/// (integer - zero point) * scale, as float32.
TensorPtr dequantised(TensorPtr integers, Quantisation quantisation);

/// The dense form of a COO tensor. Reading it holds its indices in memory, so `maxEntries` bounds them.
TensorPtr sparseCoordinates(TensorPtr indices, TensorPtr values, const Shape &shape, std::int64_t maxEntries);
/// Likewise for the layouts "torch.sparse_csr", "…csc", "…bsr" and "…bsc".
TensorPtr sparseCompressed(std::string_view layout, TensorPtr compressed, TensorPtr plain, TensorPtr values,
                           const Shape &shape, std::int64_t maxEntries);

} // namespace tensorgraft::pytorch
