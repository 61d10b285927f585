#pragma once

#include "core/gguf/folder_source.h"
#include "core/gguf/metadata_edits.h"

namespace tensorgraft::gguf {

/// Throws Error where the config says that the model is quantised, and no weight of the plan is.
void checkDecoded(const Plan &plan, const FolderSource &folder);

/// A transformers model under GGUF's names, with its sizes as entries, by the recipe for its `model_type`.
/// Where that has a fatal problem, the draft is empty. Throws Error for an unknown model.
FileDraft draftFromFolder(std::vector<PlannedTensor> tensors, const FolderSource &folder,
                          Diagnostics &diagnostics, const Context &context);

} // namespace tensorgraft::gguf
