#pragma once

#include "core/model/config/mending.h"

namespace tensorgraft::config {

/// Mends or checks what depends on a size whose field, at `path`, has changed: other fields, and other files.
void followSize(Mending &mending, const std::string &size, const std::string &path, std::int64_t former,
                std::int64_t present);

} // namespace tensorgraft::config
