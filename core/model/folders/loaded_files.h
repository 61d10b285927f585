#pragma once

#include "core/io/folder.h"
#include "core/model/folders/model_folder.h"

#include <set>

namespace tensorgraft {

/// The paths of the files that a model's library reads, other than its components' weights: those that it
/// looks for by name, the code and files that these name, and what that code imports or names. A broken link
/// counts as a file.
std::set<std::string> loadedFiles(const Folder &folder, const ModelFolder &model);

/// The files in a subfolder that some library looks for by name, other than weights.
std::set<std::string> loadableFiles(const Folder &folder, const std::string &prefix);

/// Whether some library would read a file of this name, were the folder a model's.
bool isLoadedName(const std::string &name);

} // namespace tensorgraft
