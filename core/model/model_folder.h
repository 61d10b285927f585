#pragma once

#include "core/checkpoint/checkpoint.h"

// What lies beside a model's weights. The names are in resources/model_folders.json.

namespace tensorgraft {

/// The configuration and tokenizer files in a checkpoint's folder that are part of its model. A file that
/// merely lies among others, as in Downloads, has none.
std::vector<std::string> companionsOf(const Checkpoint &checkpoint);

/// Whether the folder has a file with the name of a library's config.
bool hasConfig(const Folder &folder);

/// Weights that a library looks for by itself, such as `pytorch_model.bin`, or their shards, index or
/// variants.
bool isStandardWeightsName(std::string_view name);

} // namespace tensorgraft
