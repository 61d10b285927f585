#pragma once

#include "core/engine/component_output.h"
#include "core/model/folders/folder_files.h"

#include <map>
#include <set>

namespace tensorgraft {

struct OutputRequest;

/// All that a folder output holds. Paths start at its top.
struct FolderOutput {
    std::vector<ComponentOutput> components;
    /// The folder that the other files come from, with its slash; empty when there is none.
    std::string origin;
    /// Every file there, and those that are new, in the order of their paths.
    std::vector<FolderFile> files;
    /// Of those that are written or rewritten.
    std::map<std::string, std::string> texts;
    std::int64_t copiedBytes = 0;
    /// Those of all components as one map of whole keys, quantised if that was asked for.
    CheckpointPtr weights;

    /// Each with its slash, and after the one that holds it.
    std::set<std::string> subfolders() const;
    /// Whether the output's weights take the place of that file, whatever their number of shards.
    bool replacesWeights(const std::string &path) const;
};

/// For `output`, one map of whole keys, as the requested folder. Says what it copies, and what it leaves.
FolderOutput layOutFolder(const Plan &plan, const CheckpointPtr &output, const OutputRequest &request,
                          Diagnostics &diagnostics, const Context &context);

} // namespace tensorgraft
