#pragma once

#include "core/model/folders/model_folder.h"
#include "core/model/parts/composite.h"

namespace tensorgraft {

struct Adapter;

/// What makes a checkpoint's tensors a model. It is found once, on opening.
struct Model {
    ModelFolder folder;
    Composites composites;
    /// The adapter that it is or holds, or null.
    std::shared_ptr<const Adapter> adapter;
};

/// An empty one for a checkpoint that has none.
const Model &modelOf(const Checkpoint &checkpoint);

/// Opens a file or a folder, with its configs, and recognises the weights that are stored in parts.
/// `variant`, such as "fp16", picks among a folder's weights. Throws FileError with the cause.
CheckpointPtr openModel(const std::string &path, const Context &context = {},
                        const std::string &variant = {});

} // namespace tensorgraft
