#pragma once

#include "core/plan/plan.h"

namespace tensorgraft {

/// Files by their path within a folder output, each with its text.
using FileTexts = std::vector<std::pair<std::string, std::string>>;

/// Makes a folder's configs and tokenizer follow its tensors. `files` holds those that the recipe writes,
/// and gains those of the target's folder, or else the source's, that must change.
void rewriteFiles(const Plan &plan, FileTexts &files, Diagnostics &diagnostics);

} // namespace tensorgraft
