#pragma once

#include "core/engine/shards.h"
#include "core/model/folders/model_folder.h"
#include "core/plan/plan.h"

namespace tensorgraft {

struct Format;

/// The weights of one component of a folder output, as its library reads them.
struct ComponentOutput {
    /// Its subfolder in the output: "unet/", or empty.
    std::string prefix;
    /// What they are called as one file: "diffusion_pytorch_model.safetensors".
    std::string name;
    const Format *format = nullptr;
    std::vector<Shard> shards;
};

/// What a folder output takes after.
struct FolderLayout {
    /// The target, or else the first source.
    CheckpointPtr checkpoint;
    /// The subfolder of its folder that becomes the output's top: empty, unless a component is the root.
    std::string base;
    /// With their prefixes in the output. One without a library stands for a folder that is no model's.
    std::vector<Component> components;
    /// The config of the source's library, where the recipe writes another's.
    std::string replacedConfig;
    /// False when the recipe makes one network of a pipeline, whose files then describe something else.
    bool keepsFiles = true;
};

/// `output` is one map of whole keys.
FolderLayout folderLayoutOf(const Plan &plan, const Checkpoint &output);

/// Deals the keys out, and checks that each library can read its share. `maxShardBytes` may be zero.
std::vector<ComponentOutput> splitIntoComponents(const Plan &plan, const FolderLayout &layout,
                                                 const CheckpointPtr &output, std::int64_t maxShardBytes,
                                                 Diagnostics &diagnostics);

} // namespace tensorgraft
