#pragma once

#include "core/formats/format.h"

namespace tensorgraft {

/// The folders of DeepSpeed's save_checkpoint, as the model's whole state dict. Read-only.
Format deepSpeedFormat();

/// For a file of such a folder that is read alone, and holds one model-parallel rank's part.
void addIfModelParallel(Contents &found, const Checkpoint &file);

} // namespace tensorgraft
