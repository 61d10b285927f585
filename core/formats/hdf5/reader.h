#pragma once

#include "core/checkpoint/checkpoint.h"

namespace tensorgraft::hdf5 {

/// Groups become maps, datasets tensors, and the root's text attributes the metadata.
Contents readFile(const ByteSourcePtr &bytes, const Context &context);

} // namespace tensorgraft::hdf5
