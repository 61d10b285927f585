#pragma once

#include "core/formats/format.h"

namespace tensorgraft {

/// What pickle.dump wrote, such as detectron2's weights. Read-only.
Format plainPickleFormat();

} // namespace tensorgraft
