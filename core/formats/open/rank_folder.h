#pragma once

#include "core/formats/format.h"

namespace tensorgraft {

/// A folder with one PyTorch file of DTensors or ShardedTensors for each rank. Read-only.
Format rankFolderFormat();

} // namespace tensorgraft
