#pragma once

#include "core/tensor/stored.h"

// What npy files and pickled arrays have in common.
namespace tensorgraft::numpy {

struct ElementType {
    /// Opaque for strings, records, dates and the like.
    DType dtype = DType::Opaque;
    ByteOrder order = ByteOrder::Little;
    /// "<f4".
    std::string code;
};

ElementType elementTypeOf(std::string code);
/// Empty when NumPy has no code for it.
std::string_view codeOf(DType dtype);

/// The array whose elements start at `offset`. One of an Opaque type has a shape and nothing else.
TensorPtr arrayIn(ByteSourcePtr bytes, std::int64_t offset, const ElementType &type, Shape shape,
                  bool isFortran, std::string_view what);

} // namespace tensorgraft::numpy
