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
    /// The config's file in that subfolder, and what it holds. A listed module may have none: an empty map.
    std::string configName;
    Value config;

    /// The file or index that was read, without its folder.
    std::string weightsName;
    /// Code of the folder's own loads it, which may read no other name or format.
    bool hasOwnLoader = false;
    /// As its files have it. In the checkpoint's, an entry on which components differ has the prefix.
    Metadata metadata;
};

/// What a library would load together with the weights. Paths start at the checkpoint's folder.
struct ModelFolder {
    /// Empty when the weights are in no model's folder.
    std::vector<Component> components;
    /// The subfolders that a pipeline or a list of modules names, with or without weights, as prefixes.
    std::vector<std::string> members;
    /// The files that the tensors are read from.
    std::vector<std::string> weightFiles;
    /// Whether the folder was named, and not one file in it.
    bool isWhole = false;

    /// By whole key; null when there is none.
    const Component *componentOf(std::string_view key) const;
    bool hasVariant(std::string_view variant) const;
};

struct OpenedFolder {
    std::shared_ptr<Checkpoint> weights;
    ModelFolder folder;
};

/// Opens the weights that a path stands for; several components become one checkpoint. A component that lacks
/// `variant` is read without it. Throws FileError.
OpenedFolder openFolder(const std::string &path, const Context &context, const std::string &variant);

} // namespace tensorgraft
