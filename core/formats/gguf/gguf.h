#pragma once

#include "core/formats/format.h"

namespace tensorgraft {

/// The files of llama.cpp, versions 1 to 3. Any part of a split opens the whole.
Format ggufFormat();

} // namespace tensorgraft
