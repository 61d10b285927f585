#pragma once

#include "core/engine/file_writer.h"

namespace tensorgraft {

/// What must change among the files of a checkpoint. Paths start at its folder.
struct FileChanges {
    std::vector<PendingFile> written;
    std::vector<std::string> removed;
};

/// Lays a plan's output into the files that its only source was read from, each in the format that it has.
/// A tensor stays in its shard, and a file whose content stays is left out. Throws FileError for a checkpoint
/// that cannot be written as it is stored.
FileChanges layOutAsStored(const Plan &plan, const PlanRequest &request, Diagnostics &diagnostics,
                           const Context &context);

} // namespace tensorgraft
