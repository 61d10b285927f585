#pragma once

#include "core/formats/format.h"

namespace tensorgraft {

/// The folders of DeepSpeed's save_checkpoint, as a model file whose `module` is whole. Read-only.
Format deepSpeedFormat();

/// For a file of such a folder that is read alone, and holds one model-parallel rank's part.
void addIfModelParallel(Contents &found, const Checkpoint &file);

} // namespace tensorgraft
