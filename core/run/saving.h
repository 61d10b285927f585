#pragma once

#include "core/engine/conversion.h"
#include "core/run/keyed_tensors.h"

namespace tensorgraft {

/// Throws FileError when the output cannot be used: its extension is unknown, it is one of `files`, it
/// exists and is not to be replaced, or its format cannot hold tensors like these. Call it before a long run.
void checkOutput(const KeyedTensors &like, const OutputRequest &output,
                 const std::vector<CheckpointPtr> &files);

/// Writes the whole of `content` as a conversion does, but never over one of `files`. Returns what the
/// format has to say, and throws FileError when it cannot hold the content.
Diagnostics save(const CheckpointPtr &content, const OutputRequest &output,
                 const std::vector<CheckpointPtr> &files, const Context &context);

} // namespace tensorgraft
