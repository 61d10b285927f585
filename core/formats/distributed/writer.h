#pragma once

#include "core/formats/folder_format.h"

namespace tensorgraft {

/// Writes a torch.distributed.checkpoint as one rank would, which any number of ranks can load.
FolderFormat distributedWriter();

} // namespace tensorgraft
