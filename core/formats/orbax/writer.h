#pragma once

#include "core/formats/folder_format.h"

namespace tensorgraft {

/// Writes one tree, as Orbax's StandardCheckpointer does, but without compression.
FolderFormat orbaxWriter();

} // namespace tensorgraft
