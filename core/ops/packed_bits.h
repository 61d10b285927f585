#pragma once

#include "core/tensor/tensor.h"

namespace tensorgraft {

/// Which half of a byte holds the first of two four-bit codes.
enum class Nibbles { LowFirst, HighFirst };

/// Each row of `packed`, of any dtype, is a little-endian run of codes of 1 to 8 bits. Gives the first
/// `columns` of each as uint8. Throws Error unless they reach into the row's last element.
TensorPtr unpackedRows(const TensorPtr &packed, int bits, std::int64_t columns,
                       Nibbles order = Nibbles::LowFirst);

/// The same bits under another dtype of their width.
TensorPtr sameBitsAs(const TensorPtr &tensor, DType dtype);

} // namespace tensorgraft
