#pragma once

#include "core/formats/format.h"

namespace tensorgraft {

/// The folders of torch.distributed.checkpoint, with each tensor put together again. Read-only.
Format distributedFormat();

} // namespace tensorgraft
