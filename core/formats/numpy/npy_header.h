#pragma once

#include "core/formats/ndarray/arrays.h"

// An npy file is the magic, two version bytes, the header's length (u16 in version 1, then u32), the header,
// and the elements. The header is a Python dict literal with `descr`, `fortran_order` and `shape`.
namespace tensorgraft::numpy {

constexpr std::string_view npyMagic = "\x93NUMPY";

struct NpyHeader {
    ElementType type;
    /// Nothing for Python objects, which follow as a pickle.
    std::optional<std::int64_t> elementBytes;
    Shape shape;
    bool isFortran = false;
    std::int64_t dataOffset = 0;
};

/// Throws Error when it is malformed, or the elements are cut off. `what` names the array.
NpyHeader readNpyHeader(const ByteSource &bytes, std::string_view what);

/// All that comes before the elements: a multiple of 64 bytes.
std::string npyHeaderFor(const Tensor &tensor);

} // namespace tensorgraft::numpy
