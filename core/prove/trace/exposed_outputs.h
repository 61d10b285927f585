#pragma once

#include "core/compute/graph.h"

namespace tensorgraft::proving {

/// Makes the outputs fit to be compared. A weight that is returned as it is gets a node. Where all outputs
/// are labels, the scores that they come from are outputs too. ValueIds stay valid.
void exposeOutputs(compute::Graph &graph);

} // namespace tensorgraft::proving
