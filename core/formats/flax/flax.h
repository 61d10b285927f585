#pragma once

#include "core/formats/format.h"

namespace tensorgraft {

/// What `flax.serialization` writes: one msgpack map, with arrays as extension values.
Format flaxFormat();

} // namespace tensorgraft
