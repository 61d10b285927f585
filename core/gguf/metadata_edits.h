#pragma once

#include "core/gguf/draft.h"

namespace tensorgraft::gguf {

/// Entries by name, each with its new text, or with nothing to remove it.
using MetadataEdits = std::vector<std::pair<std::string, std::optional<std::string>>>;

/// What `output.metadata` of the request's recipe came to in its plan.
MetadataEdits editsOf(const PlanRequest &request, const Plan &plan);

/// An entry keeps its type. A new one gets the type that llama.cpp reads it in, or else that of its text as
/// JSON. A value that does not fit is a problem.
void applyEdits(const MetadataEdits &edits, FileDraft &draft, Diagnostics &diagnostics);

} // namespace tensorgraft::gguf
