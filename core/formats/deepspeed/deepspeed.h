#pragma once

#include "core/formats/format.h"

namespace tensorgraft {

/// The folders of DeepSpeed's save_checkpoint, as a model file whose `module` is whole. Read-only.
Format deepSpeedFormat();

/// A problem for the model file of a job with a pipeline or experts.
void addIfModuleIsElsewhere(Contents &found, const Checkpoint &file);

} // namespace tensorgraft
