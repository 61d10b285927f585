#pragma once

#include "core/formats/format.h"

namespace tensorgraft::numpy {

/// One array. Read-only.
Format npyFormat();
/// A zip file of `<key>.npy`.
Format npzFormat();

} // namespace tensorgraft::numpy
