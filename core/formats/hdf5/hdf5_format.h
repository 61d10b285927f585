#pragma once

#include "core/formats/format.h"

namespace tensorgraft {

/// Plain HDF5, and the weights files of Keras 1 to 3.
Format hdf5Format();
/// After a user block of 4 KiB or more. Recognising it reads beyond the head, so it is tried last.
Format hdf5AfterUserBlockFormat();
/// A `.keras` zip, which holds such a weights file.
Format kerasArchiveFormat();

} // namespace tensorgraft
