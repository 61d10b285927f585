#pragma once

#include "core/base/context.h"
#include "core/checkpoint/checkpoint.h"

namespace tensorgraft {

struct FolderChoice {
    /// The full path of a file or a folder.
    std::string path;
    /// The names of the checkpoints beside it that were passed over.
    std::vector<std::string> others;
    /// Whether a library recognises the folder's config, and whether that config names the file.
    bool hasLibrary = false;
    bool isConfigured = false;
};

/// The checkpoint that a folder stands for, when the folder is not one itself: its only one, or the one that
/// its library would load, in `variant` if it has that. A model's folder below it is chosen as a whole.
/// Throws FileError, with the candidates, when there is none or several.
FolderChoice chooseInFolder(const std::string &folder, const Context &context,
                            const std::string &variant = {});

/// False for a file, and for a folder that is itself a checkpoint.
bool needsChoice(const std::string &path, const Context &context);

/// Reads what was chosen, which needs no further choice. The checkpoint is known by `path`.
std::shared_ptr<Checkpoint> openChoice(const std::string &path, const FolderChoice &choice,
                                       const Context &context);

/// A problem where another file could as well be the model. Otherwise a note, or a warning for an unknown
/// checkpoint in a folder where no library makes the choice.
void addPassedOver(Contents &contents, const FolderChoice &choice, const Context &context);

} // namespace tensorgraft
