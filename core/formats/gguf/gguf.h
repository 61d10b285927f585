#pragma once

#include "core/formats/format.h"

namespace tensorgraft {

/// The files of llama.cpp, versions 1 to 3. Any part of a split opens the whole.
Format ggufFormat();

/// For the path of a later part of a split, that of the first part; else nothing.
std::optional<std::string> firstGgufPart(std::string path);

} // namespace tensorgraft
