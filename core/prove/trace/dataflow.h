#pragma once

#include "core/prove/trace/op_kinds.h"

#include <functional>
#include <map>

namespace tensorgraft::proving {

/// A position in Graph::nodes.
using NodeId = std::int32_t;

/// A graph with its edges in both directions, and the places where weights meet the data.
struct Dataflow {
    /// `keys` has an entry for each stored tensor: the key of the weight that it is or is a part of, or none.
    Dataflow(compute::Graph code, std::vector<std::string> keys);

    compute::Graph graph;
    std::vector<std::string> weightKeys;

    /// For each value. An input or a stored tensor has the maker -1.
    std::vector<NodeId> maker;
    std::vector<std::vector<NodeId>> users;
    /// Whether it comes from the inputs or out of a layer. Any other is a constant, or a weight in some
    /// guise.
    std::vector<bool> isActive;
    std::vector<bool> dependsOnWeights;
    /// Made by a layer from zeros, such as a recurrent cell's first state. It shows only the bias.
    std::vector<bool> isBlind;

    /// The stored constants that hold a few numbers, such as a factor or an image's means.
    std::map<ValueId, std::vector<double>> numbers;

    /// For each node: its inputs, each once, and those among them whose elements matter.
    std::vector<std::vector<ValueId>> inputs;
    std::vector<std::vector<ValueId>> data;
    std::vector<bool> cuts;
    std::vector<bool> stacks;
    /// Positions in Graph::stored.
    std::vector<std::vector<std::size_t>> weightsAt;

    NodeId nodeCount() const { return static_cast<NodeId>(graph.nodes.size()); }
    const GraphNode &node(NodeId id) const { return graph.nodes[id]; }
    const Shape &shapeOf(ValueId value) const { return graph.values[value].shape; }
    bool isActiveNode(NodeId id) const { return !node(id).results.empty() && isActive[node(id).results[0]]; }
    /// The value that this one only rearranges, or itself.
    ValueId origin(ValueId value) const;
    /// Whether the code makes it as zeros, whatever the inputs and the weights are.
    bool isZeros(ValueId value) const;
    /// The argument, when it is a literal or a tensor that is filled with one.
    std::optional<double> numberIn(const GraphNode &taker, std::string_view argument) const;
    /// What a `cat` joins, with their sizes along its axis. Empty for any other node.
    std::vector<std::pair<ValueId, std::int64_t>> partsJoinedBy(NodeId id) const;
    /// Also marks all values that the marked ones are made of.
    void markAncestors(std::vector<bool> &values) const;
    /// The same, but a part of a stack says nothing of what else was stacked.
    void markExplained(std::vector<bool> &values) const;

    enum class Direction { Upstream, Downstream };
    /// The nodes around `start`, nearest first and at most `most`. It goes past those for which `passes`
    /// holds.
    std::vector<NodeId> walk(std::vector<NodeId> start, Direction direction, std::size_t most,
                             const std::function<bool(NodeId)> &passes) const;
};

} // namespace tensorgraft::proving
