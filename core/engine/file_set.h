#pragma once

#include "core/formats/folder_format.h"
#include "core/formats/open/ranks.h"
#include "core/plan/plan.h"

namespace tensorgraft {

/// An output of several files that is no model's folder: a checkpoint in a format that is a folder, or one
/// file for each rank. Its files take the place of all those of an earlier one, in one step.
struct FileSet {
    /// With its slash.
    std::string top;
    /// One of these two is set.
    const FolderFormat *folderFormat = nullptr;
    std::optional<RankPattern> pattern;

    /// With a pattern: what each rank holds, and the recipe's files by their path.
    std::vector<CheckpointPtr> ranks;
    std::map<std::string, std::string> texts;

    /// The files of an earlier output that are there now, sorted and from the top.
    std::vector<std::string> formerFiles() const;
};

/// Deals out the keys `rank0/…`, `rank1/…` of `output`, and gives its other plain values to all.
FileSet layOutRanks(const Plan &plan, const Checkpoint &output, const RankPattern &pattern,
                    Diagnostics &diagnostics);

} // namespace tensorgraft
