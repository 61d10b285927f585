#pragma once

namespace tensorgraft::hdf5 {

/// Teaches libhdf5 the compression that h5py calls `lzf`.
void registerLzfFilter();

} // namespace tensorgraft::hdf5
