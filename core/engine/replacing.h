#pragma once

#include "core/engine/stored_weights.h"

namespace tensorgraft {

/// Carries out the changes in the folder `top`, all in one step or none. A file that is a link stays one, and
/// what it leads to is replaced. Files keep their mode, owner and attributes. `beforePublishing` may still
/// throw. Progress counts bytes. What may be replaced is for core/jobs to say.
/// It throws only while the files are the old ones. A failure to tidy up after that is a warning, of the kind
/// `untidy`.
void replaceFiles(const std::string &top, const FileChanges &changes, const Context &context,
                  const std::function<void()> &beforePublishing);

/// Settles and removes what a replacement of these paths has left behind, unless it still runs. Returns
/// whether nothing is left.
bool clearReplacement(const std::string &top, const std::vector<std::string> &paths);

/// Throws FileError where links lead so far apart that one step cannot replace all.
void requireReplaceableAtOnce(const std::string &top, const FileChanges &changes);

} // namespace tensorgraft
