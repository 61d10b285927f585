#pragma once

#include "core/checkpoint/node.h"

namespace tensorgraft::pytorch {

/// A state dict's `_metadata` is keyed by the paths of its modules. Given those and the dict's renamed
/// children, returns each new path with the index of the old one whose entry it takes.
std::vector<std::pair<std::string, std::size_t>> renamedModulePaths(const std::vector<std::string> &paths,
                                                                    const std::vector<Child> &children);

} // namespace tensorgraft::pytorch
