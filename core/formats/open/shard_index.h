#pragma once

#include "core/formats/format.h"

namespace tensorgraft {

/// The JSON index of a sharded Hugging Face model, whose `weight_map` gives each tensor's file.
/// It reads as all the shards together, in their format.
Format shardIndexFormat();

/// The files that an index names; none for any other input, or a broken index.
std::vector<std::string> shardsNamedBy(const Input &input);

/// As "model-00001-of-00003.safetensors" is.
bool isNamedLikeShard(std::string_view name);

/// For a file that is one of several shards, as its name or an index beside it says.
void addIfOneShard(Contents &contents, const Input &input);

} // namespace tensorgraft
