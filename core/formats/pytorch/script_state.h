#pragma once

#include "core/formats/pytorch/archive.h"

#include <unordered_set>

namespace tensorgraft::pytorch {

/// The keys of the state_dict() of a TorchScript module, whose tree is `module`.
std::unordered_set<std::string> stateDictKeys(const Archive &archive, const Node &module);

} // namespace tensorgraft::pytorch
