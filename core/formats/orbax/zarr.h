#pragma once

#include "core/formats/orbax/store.h"
#include "core/formats/orbax/zarr_layout.h"

namespace tensorgraft::orbax {

/// The array whose chunks are under `folder` in the store. A chunk that is absent reads as the fill value.
TensorPtr zarrTensor(Store store, std::string folder, ZarrLayout layout);

/// The path of the first of the array's files that is absent, or nothing.
std::string firstAbsentChunk(const Store &store, const std::string &folder, const ZarrLayout &layout,
                             const Context &context);

} // namespace tensorgraft::orbax
