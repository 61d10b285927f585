#pragma once

#include "core/model/folders/model_folder.h"

#include <filesystem>

namespace tensorgraft {

/// A file of a model's folder, and what an output does with it.
struct FolderFile {
    enum class Action { Converted, Copied, Rewritten, Written, Left };

    /// From the top of the folder. It ends with a slash for an empty folder, and for one that is left whole.
    std::string path;
    Action action = Action::Copied;
    /// A word for scripts, listed in docs/model-folders.md.
    std::string reason;
    /// The full path of the original; empty when there is none.
    std::string from;
    /// Why a file that belongs to the model cannot be copied.
    std::string obstacle;

    bool isInOutput() const { return action != Action::Converted && action != Action::Left; }
};

/// Sorts all that lies in the subfolder `prefix` of a checkpoint's folder into the weights, what comes along
/// and what is left. `output` is the folder being written. Reads headers, and a few values of a second model.
/// Throws FileError past 20,000 files.
std::vector<FolderFile> listFolderFiles(const Checkpoint &weights, const ModelFolder &model,
                                        const std::string &prefix, const std::filesystem::path &output,
                                        const Context &context);

} // namespace tensorgraft
