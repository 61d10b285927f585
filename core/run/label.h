#pragma once

#include "core/run/trial.h"

namespace tensorgraft {

/// The inputs as `input`, the teacher's outputs as `target`, and whatever else their file holds. Without a
/// teacher, the file's content as it is. Progress counts samples.
CheckpointPtr label(Participants &models, const Trial &trial, const Context &context);

} // namespace tensorgraft
