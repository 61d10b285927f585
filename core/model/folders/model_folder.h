#pragma once

#include "core/base/context.h"
#include "core/checkpoint/checkpoint.h"

// What lies beside a model's weights. The names are in resources/model_folders.json.

namespace tensorgraft {

/// One network of a folder, with its own config and weights.
struct Component {
    /// Its subfolder and the start of its keys: "unet/", or empty at the top.
    std::string prefix;
    /// transformers, timm, peft, diffusers, sentence-transformers, open_clip or meta.
    std::string library;
    /// The config's file in that subfolder, and what it holds.
    std::string configName;
    Value config;
};

/// What a library would load together with the weights.
struct ModelFolder {
    /// Empty when the weights are in no model's folder.
    std::vector<Component> components;

    /// By whole key; null when there is none.
    const Component *componentOf(std::string_view key) const;
};

struct OpenedFolder {
    std::shared_ptr<Checkpoint> weights;
    ModelFolder folder;
};

/// Opens the weights that a path stands for. Throws FileError.
OpenedFolder openFolder(const std::string &path, const Context &context, const std::string &variant);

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
