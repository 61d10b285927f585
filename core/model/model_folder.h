#pragma once

#include "core/checkpoint/checkpoint.h"

// What lies beside a model's weights. The names are in resources/model_folders.json.

namespace tensorgraft {

/// The names of the configuration and tokenizer files in a checkpoint's folder.
struct Companions {
    /// Part of its model. A file that merely lies among others, as in Downloads, has none.
    std::vector<std::string> sure;
    /// Named like such files, in a folder that may hold anything.
    std::vector<std::string> possible;
};
Companions companionsOf(const Checkpoint &checkpoint);

/// Any program may have a `config.json`; a library's has one of its fields.
bool hasLibraryConfig(const Folder &folder);

/// "model" for "model-00001-of-00003"; any other stem as it is.
std::string withoutShardNumber(std::string_view stem);

/// Weights that a library looks for by itself, such as `pytorch_model.bin`, or their shards, index or
/// variants.
bool isStandardWeightsName(std::string_view name);

} // namespace tensorgraft
