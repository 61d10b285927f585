#pragma once

#include "core/model/config/folder_texts.h"
#include "core/plan/plan.h"

namespace tensorgraft {

/// Makes a folder's configs and tokenizer follow its tensors. `files` holds those that the recipe writes,
/// and gains those of the target's folder, or else the source's, that must change. Reads the values of a
/// classifier or an output layer that has changed.
void rewriteFiles(const Plan &plan, FileTexts &files, Diagnostics &diagnostics, const Context &context);

/// For an output that is one file: says what the recipe has for a folder only.
void reportUnwrittenFiles(const Plan &plan, Diagnostics &diagnostics);

} // namespace tensorgraft
