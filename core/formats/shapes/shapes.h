#pragma once

#include "core/formats/format.h"

namespace tensorgraft {

/// The JSON that `inspect --json` prints: keys, dtypes and shapes without values, to serve as a target.
Format shapesFormat();

} // namespace tensorgraft
