#pragma once

#include "core/match/structure/repeated_layers.h"

#include <array>

namespace tensorgraft::matching {

/// Two layers that are known to correspond.
using Anchors = std::vector<std::pair<const Layer *, const Layer *>>;

/// Measures how well a pair of repeated layers fits in with the other pairs: what is close together in one
/// tree should be so in the other.
class Neighbourhood {
public:
    /// `depth` is the one that the repeated layers were made with.
    Neighbourhood(const std::vector<RepeatedLayer> &source, const std::vector<RepeatedLayer> &target,
                  const Anchors &anchors, std::size_t depth, const Context &context);

    /// Repeated layers by their indices; for a fusion, its first part.
    struct Pair {
        int source = 0;
        int target = 0;
        /// How many layers it covers in each model.
        double sourceLayers = 0;
        double targetLayers = 0;
    };

    /// For each pair, given every pair's share: from 0 to 1 for the groups around it, and up to 1 more when
    /// the layers that feed its ends are paired too. `withGuesses` counts feeders that only a file's order
    /// gives.
    std::vector<double> support(const std::vector<Pair> &pairs, const std::vector<double> &shares,
                                bool withGuesses, const Context &context) const;

private:
    struct Tree {
        std::unordered_map<std::string, int> nodes;
        std::vector<int> parents;
        /// The layers below each node.
        std::vector<double> sizes;
        /// For each repeated layer. A feeder's node is -1 where there is none.
        std::vector<int> leaves;
        std::vector<int> feeders;
        std::vector<bool> guessedFeeders;
        std::vector<std::vector<int>> groups;

        int add(std::string_view name);
        int nearest(std::string_view name) const;
        void grow(int node, double layers);
        /// A node and those above it, without the ones that hold no more than their parent does.
        std::vector<int> groupsOf(int node) const;
    };
    using Overlaps = std::unordered_map<std::uint64_t, double>;

    std::array<Tree, 2> m_trees;
    /// How many layers, of both models, are anchored within each pair of groups, and at each pair of leaves.
    Overlaps m_anchoredGroups;
    Overlaps m_anchoredLeaves;
};

} // namespace tensorgraft::matching
