#pragma once

#include "core/tensor/tensor.h"

namespace tensorgraft {

/// An encoding in which every run of `elements` takes `bytes`: a quantisation, or numbers of four bits.
struct BlockEncoding {
    /// For Tensor::storedAs().
    std::string name;
    DType dtype = DType::Float32;
    std::int64_t elements = 1;
    std::int64_t bytes = 1;
    std::function<void(const std::uint8_t *block, std::byte *out)> decode;
};

/// `packed` is a tensor of uint8 that holds enough blocks. It is decoded when read.
TensorPtr unpacked(TensorPtr packed, Shape shape, BlockEncoding encoding);

} // namespace tensorgraft
