#pragma once

#include "core/compute/graph.h"

#include <initializer_list>
#include <optional>

// What the search needs to know about aten's ops.
namespace tensorgraft::proving {

using compute::GraphNode;
using compute::Operand;
using compute::ValueId;

/// "linear" for "aten.linear.default".
std::string_view opName(const GraphNode &node);
bool isOneOf(const GraphNode &node, std::initializer_list<std::string_view> names);

/// Its result has the elements of its first input, each once.
bool keepsElements(const GraphNode &node);
/// Its results are parts of its first input.
bool cutsElements(const GraphNode &node);
/// Each channel of its result draws on many of a weight's elements, or picks among its rows.
bool mixesChannels(const GraphNode &node);
bool isNorm(const GraphNode &node);
/// A function of each element by itself.
bool isPointwise(const GraphNode &node);
/// It chooses among the positions of an axis, as a router does among experts.
bool isRouting(const GraphNode &node);

/// Whether it is a `where` that may keep weights from the output, and so no mask over scores.
bool isSwitch(const GraphNode &node, const compute::Graph &graph, const std::vector<bool> &dependsOnWeights);

/// The inputs whose elements matter, and not only their shape or dtype.
std::vector<ValueId> dataInputsOf(const GraphNode &node);
/// The argument, when it is one value of the graph.
std::optional<ValueId> valueArgument(const GraphNode &node, std::string_view name);
/// The argument, when it is a literal number.
std::optional<double> numberArgument(const GraphNode &node, std::string_view name);

} // namespace tensorgraft::proving
