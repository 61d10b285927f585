#pragma once

#include "core/formats/format.h"

namespace tensorgraft {

/// The folders of Orbax and T5X, and a Flax file whose arrays lie in zarr folders beside it.
Format orbaxFormat();

} // namespace tensorgraft
