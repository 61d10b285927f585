#pragma once

#include "core/run/agreement.h"

namespace tensorgraft {

/// What training minimises, as a mean over the outputs; NaN unless all could be measured.
/// Throws Error for KL on an output that has no axis of classes.
double lossOf(const Agreement &agreement, const compute::Objective &objective);

} // namespace tensorgraft
