#pragma once

#include "core/checkpoint/checkpoint.h"

namespace tensorgraft::hdf5 {

/// Groups become maps, datasets tensors, and the root's text attributes the metadata. The library reads
/// `bytes`. Values are read from `values`, the same bytes, which may test a checksum.
Contents readFile(const ByteSourcePtr &bytes, const ByteSourcePtr &values, const Context &context);

} // namespace tensorgraft::hdf5
