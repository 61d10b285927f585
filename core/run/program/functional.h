#pragma once

#include "core/compute/graph.h"

namespace tensorgraft {

/// Afterwards no node changes a value, so any can be run again from its inputs. What the model writes into
/// its buffers and inputs lasts only for that run. Assertions, and nodes that no output needs, are removed;
/// `stored` and `inputs` stay whole, and ValueIds stay valid. Loads LibTorch, for the ops' schemas. Throws
/// Error, also for an op that would not be run.
void makeFunctional(compute::Graph &graph);

/// Switches off the dropout of a model that was exported while it trained, and has its norms use their
/// running statistics. It comes before makeFunctional().
void putInEvaluationMode(compute::Graph &graph);

/// Keeps those that an output needs.
void removeDeadNodes(compute::Graph &graph);

/// Operands and values of float16 and bfloat16 become float32.
void widenToFloat32(compute::Graph &graph);

} // namespace tensorgraft
