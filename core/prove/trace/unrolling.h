#pragma once

#include "core/compute/graph.h"

namespace tensorgraft::proving {

/// Writes torch's recurrent layers and cells out step by step, so that their gates can be seen. ValueIds stay
/// valid. A layer whose number of steps is not known stays as it is.
void unrollRecurrences(compute::Graph &graph);

} // namespace tensorgraft::proving
