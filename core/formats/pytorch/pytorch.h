#pragma once

#include "core/formats/format.h"

namespace tensorgraft::pytorch {

/// The zip files of torch.save, and for reading those of torch.jit.save.
Format zipFormat();

} // namespace tensorgraft::pytorch
