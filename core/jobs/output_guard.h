#pragma once

#include "core/engine/conversion.h"

namespace tensorgraft::jobs {

/// All that a job reads, so that none of it is written over.
struct InputFiles {
    std::vector<CheckpointPtr> checkpoints;
    /// Recipes, model files, images.
    std::vector<std::string> others;
};

InputFiles inputFilesOf(const PlanRequest &request);

// Every output passes one of these. Each returns whether something would be replaced, and throws FileError
// when that may not be: a file of an input, a pipe or a device, or without `force` anything.

bool guardFile(const std::string &path, bool force, const InputFiles &inputs);
bool guardConversion(const Conversion &conversion, const InputFiles &inputs);

/// Throws FileError when a recipe would be saved as the output, or inside it.
void checkApart(const std::string &recipe, const std::string &output);

/// A problem, when the output would share its model's folder with other weights that a library loads, or with
/// another model's tokenizer or configs. `original` is the checkpoint that the output merely copies, or null:
/// its own folder may have both.
Diagnostics checkOtherWeights(const Conversion &conversion, const Checkpoint *original);

} // namespace tensorgraft::jobs
