#pragma once

#include "core/ops/packed_bits.h"

namespace tensorgraft {

/// Rows of E2M1 floats, two in a byte, with a scale for each `group` of them; as float32.
TensorPtr decodedFloat4(const TensorPtr &bytes, const TensorPtr &scales, std::int64_t group,
                        Nibbles order = Nibbles::LowFirst);
/// Blocks of `[…, G, 16]` or `[…, G * 16]` bytes with `[…, G]` exponents, as float32 `[…, G * 32]`.
TensorPtr decodedMxfp4(const TensorPtr &blocks, const TensorPtr &scales);

} // namespace tensorgraft
