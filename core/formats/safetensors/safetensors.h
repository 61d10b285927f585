#pragma once

#include "core/formats/format.h"

namespace tensorgraft {

Format safetensorsFormat();

} // namespace tensorgraft
