#pragma once

#include "core/engine/component_output.h"

#include <map>

namespace tensorgraft {

/// `output` with its linear layers as block-scaled float8, as transformers stores them; resources/float8.json
/// says which. `texts` are the folder's changed files by path, and gain the config that says so. After a
/// problem, both stay as they are. So they do where the plan's target stores float8, since that says which.
CheckpointPtr storeAsFloat8(const Plan &plan, const FolderLayout &layout, const CheckpointPtr &output,
                            std::map<std::string, std::string> &texts, Diagnostics &diagnostics);

/// The same target, but that a plan fills its float8 weights by quantising; null where it stores none.
CheckpointPtr quantisingTarget(const CheckpointPtr &target);

} // namespace tensorgraft
