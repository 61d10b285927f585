#pragma once

#include "core/checkpoint/checkpoint.h"

namespace tensorgraft {

struct FolderChoice {
    /// The full path of a file or a folder.
    std::string path;
    /// The names of the checkpoints beside it that were passed over.
    std::vector<std::string> others;
};

/// The checkpoint that a folder stands for, when the folder is not one itself: its only one, or the one that
/// Hugging Face's libraries would load. Throws FileError, with the candidates, when there is none or several.
FolderChoice chooseInFolder(const std::string &folder, const Context &context);

/// A note for the same model in other formats and for training state, a problem where another file could as
/// well be the model, and a warning for the rest.
void addPassedOver(Contents &contents, const FolderChoice &choice, const Context &context);

} // namespace tensorgraft
