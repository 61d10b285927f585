#pragma once

#include "core/gguf/metadata_edits.h"

namespace tensorgraft::gguf {

/// What a plan makes of the GGUF file `original`, its source or target, with all that file's entries. The
/// number of blocks follows the tensors; what else the entries would get wrong is a problem.
FileDraft draftFromGguf(const Plan &plan, const Checkpoint &output, const Checkpoint &original,
                        const MetadataEdits &edits, Diagnostics &diagnostics);

} // namespace tensorgraft::gguf
