#pragma once

#include "core/engine/stored_weights.h"

namespace tensorgraft {

/// Carries out the changes in the folder `top`, all in one step or none. A file that is a link stays one, and
/// what it leads to is replaced. Files keep their mode, owner and attributes. `beforePublishing` may still
/// throw. Progress counts bytes. What may be replaced is for core/jobs to say.
void replaceFiles(const std::string &top, const FileChanges &changes, const Context &context,
                  const std::function<void()> &beforePublishing);

/// Throws FileError where links lead so far apart that one step cannot replace all.
void requireReplaceableAtOnce(const std::string &top, const FileChanges &changes);

} // namespace tensorgraft
