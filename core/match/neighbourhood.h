#pragma once

#include "core/match/slots.h"

#include <array>

namespace tensorgraft::matching {

/// Two modules that are known to correspond.
using Anchors = std::vector<std::pair<const Module *, const Module *>>;

/// Measures how well a pair of slots fits in with the other pairs: what is close together in one tree should
/// be so in the other.
class Neighbourhood {
public:
    /// `depth` is the one that the slots were made with.
    Neighbourhood(const std::vector<Slot> &source, const std::vector<Slot> &target, const Anchors &anchors,
                  std::size_t depth);

    /// Slots by their indices; for a fusion, its first part.
    struct Pair {
        int source = 0;
        int target = 0;
        /// How many modules it covers in each model.
        double sourceModules = 0;
        double targetModules = 0;
    };

    /// For each pair, given every pair's share: from 0 to 1 for the groups around it, and up to 1 more when
    /// the layers that feed its ends are paired too.
    std::vector<double> support(const std::vector<Pair> &pairs, const std::vector<double> &shares) const;

private:
    struct Tree {
        std::unordered_map<std::string, int> nodes;
        std::vector<int> parents;
        /// The modules below each node.
        std::vector<double> sizes;
        /// For each slot. A feeder's node is -1 where there is none.
        std::vector<int> leaves;
        std::vector<int> feeders;
        std::vector<std::vector<int>> groups;

        int add(std::string_view name);
        int nearest(std::string_view name) const;
        void grow(int node, double modules);
        /// A node and those above it, without the ones that hold no more than their parent does.
        std::vector<int> groupsOf(int node) const;
    };
    using Overlaps = std::unordered_map<std::uint64_t, double>;

    std::array<Tree, 2> m_trees;
    /// How many modules, of both models, are anchored within each pair of groups, and at each pair of leaves.
    Overlaps m_anchoredGroups;
    Overlaps m_anchoredLeaves;
};

} // namespace tensorgraft::matching
