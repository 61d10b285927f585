#pragma once

#include "core/compute/interpreter.h"

#include <c10/core/Device.h>

namespace tensorgraft::compute {

/// The one result of a node that needs only a part of a lazy input, or none of it, or a block at a time. Null
/// for any other node, and for arguments that are odd, so that LibTorch judges those.
DatumPtr callWithoutReadingWhole(const GraphNode &node, const std::function<DatumPtr(ValueId)> &valueOf,
                                 at::Device device);

} // namespace tensorgraft::compute
