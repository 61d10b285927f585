#include "core/match/structure/neighbourhood.h"

#include <numeric>

namespace tensorgraft::matching {
namespace {

std::uint64_t both(int source, int target)
{
    return static_cast<std::uint64_t>(source) << 32 | static_cast<std::uint32_t>(target);
}

double valueAt(const std::unordered_map<std::uint64_t, double> &overlaps, int source, int target)
{
    const auto found = overlaps.find(both(source, target));
    return found == overlaps.end() ? 0 : found->second;
}

void addAll(std::unordered_map<std::uint64_t, double> &overlaps, const std::vector<int> &sourceGroups,
            const std::vector<int> &targetGroups, double layers)
{
    for (const int source : sourceGroups) {
        for (const int target : targetGroups)
            overlaps[both(source, target)] += layers;
    }
}

double mean(const std::vector<double> &values)
{
    return values.empty() ? 0
                          : std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
}

} // namespace

int Neighbourhood::Tree::add(std::string_view name)
{
    if (const auto found = nodes.find(std::string(name)); found != nodes.end())
        return found->second;
    // A limit on the depth keeps a key of a million dots from costing its square.
    constexpr std::size_t longestName = 400;
    const int parent = name.empty() ? -1 : add(name.size() > longestName ? "" : parentOf(name));
    parents.push_back(parent);
    sizes.push_back(0);
    return nodes[std::string(name)] = static_cast<int>(parents.size()) - 1;
}

int Neighbourhood::Tree::nearest(std::string_view name) const
{
    for (;; name = parentOf(name)) {
        if (const auto found = nodes.find(std::string(name)); found != nodes.end())
            return found->second;
    }
}

void Neighbourhood::Tree::grow(int node, double layers)
{
    for (; node >= 0; node = parents[node])
        sizes[node] += layers;
}

std::vector<int> Neighbourhood::Tree::groupsOf(int node) const
{
    std::vector<int> found;
    for (; node >= 0; node = parents[node]) {
        if (parents[node] < 0 || sizes[parents[node]] > sizes[node])
            found.push_back(node);
    }
    return found;
}

Neighbourhood::Neighbourhood(const std::vector<RepeatedLayer> &source,
                             const std::vector<RepeatedLayer> &target, const Anchors &anchors,
                             std::size_t depth, const Context &context)
{
    const auto nameOf = [&](const Layer *layer) { return layer->numbered.blanked(layer->blanksAt(depth)); };
    const std::array repeatedLayers = {&source, &target};
    for (std::size_t side = 0; side < 2; ++side) {
        Tree &tree = m_trees[side];
        tree.add("");
        for (const RepeatedLayer &repeated : *repeatedLayers[side]) {
            context.throwIfStopped();
            tree.leaves.push_back(tree.add(repeated.name));
            tree.grow(tree.leaves.back(), static_cast<double>(repeated.instances.size()));
            tree.feeders.push_back(repeated.first().feeder ? tree.add(nameOf(repeated.first().feeder)) : -1);
            tree.guessedFeeders.push_back(repeated.first().feederIsGuessed);
        }
    }
    auto &[from, to] = m_trees;
    for (const auto &anchor : anchors) {
        context.throwIfStopped();
        const int a = from.nearest(nameOf(anchor.first));
        const int b = to.nearest(nameOf(anchor.second));
        from.grow(a, 1);
        to.grow(b, 1);
        m_anchoredLeaves[both(a, b)] += 2;
    }
    for (const auto &[nodes, layers] : m_anchoredLeaves) {
        context.throwIfStopped();
        addAll(m_anchoredGroups, from.groupsOf(static_cast<int>(nodes >> 32)),
               to.groupsOf(static_cast<int>(nodes & 0xffffffff)), layers);
    }
    for (Tree &tree : m_trees) {
        for (const int leaf : tree.leaves)
            tree.groups.push_back(tree.groupsOf(leaf));
    }
}

std::vector<double> Neighbourhood::support(const std::vector<Pair> &pairs, const std::vector<double> &shares,
                                           bool withGuesses, const Context &context) const
{
    constexpr double negligible = 0.005;
    const auto &[from, to] = m_trees;
    const auto weightOf = [&](std::size_t i) {
        return shares[i] < negligible ? 0 : shares[i] * (pairs[i].sourceLayers + pairs[i].targetLayers);
    };
    Overlaps groups = m_anchoredGroups;
    Overlaps leaves = m_anchoredLeaves;
    for (std::size_t i = 0; i < pairs.size(); ++i) {
        context.throwIfStopped();
        if (weightOf(i) == 0)
            continue;
        addAll(groups, from.groups[pairs[i].source], to.groups[pairs[i].target], weightOf(i));
        leaves[both(from.leaves[pairs[i].source], to.leaves[pairs[i].target])] += weightOf(i);
    }

    std::vector<double> result;
    std::vector<double> bestForSource;
    std::vector<double> bestForTarget;
    for (std::size_t i = 0; i < pairs.size(); ++i) {
        context.throwIfStopped();
        const Pair &pair = pairs[i];
        const auto around = [](const Tree &tree, int repeated, double own) {
            const std::vector<int> &all = tree.groups[repeated];
            return std::ranges::subrange(
                std::ranges::find_if(all, [&](int node) { return tree.sizes[node] > own; }), all.end());
        };
        const auto sourceGroups = around(from, pair.source, pair.sourceLayers);
        const auto targetGroups = around(to, pair.target, pair.targetLayers);
        const double own = pair.sourceLayers + pair.targetLayers;
        bestForSource.assign(sourceGroups.size(), 0);
        bestForTarget.assign(targetGroups.size(), 0);
        for (std::size_t s = 0; s < sourceGroups.size(); ++s) {
            for (std::size_t t = 0; t < targetGroups.size(); ++t) {
                const int a = sourceGroups[static_cast<std::ptrdiff_t>(s)];
                const int b = targetGroups[static_cast<std::ptrdiff_t>(t)];
                // Dice's coefficient of the two groups, without the pair itself.
                const double overlap = std::min(1.0, (valueAt(groups, a, b) - weightOf(i)) /
                                                         (from.sizes[a] + to.sizes[b] - own));
                bestForSource[s] = std::max(bestForSource[s], overlap);
                bestForTarget[t] = std::max(bestForTarget[t], overlap);
            }
        }
        double &score = result.emplace_back((mean(bestForSource) + mean(bestForTarget)) / 2);
        if (from.feeders[pair.source] >= 0 && to.feeders[pair.target] >= 0 &&
            (withGuesses || (!from.guessedFeeders[pair.source] && !to.guessedFeeders[pair.target])))
            score += std::min(1.0, valueAt(leaves, from.feeders[pair.source], to.feeders[pair.target]) / own);
    }
    return result;
}

} // namespace tensorgraft::matching
