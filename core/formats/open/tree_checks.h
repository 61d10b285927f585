#pragma once

#include "core/checkpoint/checkpoint.h"

// Problems that a tree shows, whatever its format. Each function adds to `found`.
namespace tensorgraft {

void addRepeatedKeys(Contents &found, const Checkpoint &checkpoint);

/// Under ZeRO-3, a parameter that is not gathered is a tensor of the shape [0].
void addUngatheredTensors(Contents &found, const Checkpoint &checkpoint);

} // namespace tensorgraft
