#pragma once

#include "core/formats/format.h"

namespace tensorgraft::numpy {

/// One array, or several in a row. Read-only.
Format npyFormat();
/// A zip file of `<key>.npy`.
Format npzFormat();

} // namespace tensorgraft::numpy
