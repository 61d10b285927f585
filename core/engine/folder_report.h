#pragma once

#include "core/engine/folder_output.h"

namespace tensorgraft {

/// Notes for what a folder output copies and leaves, and a problem for each file of the model that it would
/// lack. `weights` is the checkpoint whose folder the files come from.
void reportFolder(const Plan &plan, const Checkpoint &weights, const FolderOutput &folder,
                  Diagnostics &diagnostics);

} // namespace tensorgraft
