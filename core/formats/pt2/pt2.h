#pragma once

#include "core/formats/format.h"

namespace tensorgraft::pt2 {

constexpr std::string_view formatName = "pt2";

/// The archives of torch.export.save, for reading. The tree is the state dict.
Format archiveFormat();

} // namespace tensorgraft::pt2
