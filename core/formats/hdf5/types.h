#pragma once

#include "core/formats/hdf5/library.h"
#include "core/tensor/stored.h"

// HDF5's datatypes as h5py and Keras use them: bool is an enum, a complex number a compound, and
// bfloat16 two opaque bytes in a dataset whose attribute `dtype` names it.
namespace tensorgraft::hdf5 {

constexpr const char *dtypeAttribute = "dtype";

struct ElementType {
    DType dtype = DType::Opaque;
    ByteOrder order = ByteOrder::Little;
    /// Set when the dtype does not say all: "string", "enum".
    std::string storedAs;
};

/// `dtypeLabel` is the dataset's attribute `dtype`, or empty.
ElementType elementTypeOf(hid_t type, std::string_view dtypeLabel);

bool canStore(DType dtype);
/// Whether it is stored as opaque bytes, with the attribute that names it.
bool needsLabel(DType dtype);
/// Little-endian.
Handle typeFor(DType dtype);
/// UTF-8 of any length.
Handle textType();

} // namespace tensorgraft::hdf5
