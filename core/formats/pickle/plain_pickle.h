#pragma once

#include "core/formats/format.h"

namespace tensorgraft {

/// What pickle.dump wrote, such as detectron2's weights. Read-only.
Format plainPickleFormat();
/// A pickle in any of the compressions that joblib offers.
Format compressedPickleFormat();

} // namespace tensorgraft
