#include "core/prove/repair/exchanges.h"

#include <algorithm>

namespace tensorgraft::proving {
namespace {

bool haveSameShapes(const Layer &a, const Layer &b)
{
    return std::ranges::equal(a.units, b.units, [](const Unit &x, const Unit &y) {
        return x.shape == y.shape && x.members() == y.members();
    });
}

void moveWays(Ways &ways, const Layer &to, const Layer &from, const Alignment &alignment)
{
    const std::vector<std::string> theirs = from.keys();
    const std::vector<std::string> own = to.keys();
    for (std::size_t i = 0; i < own.size(); ++i)
        ways[own[i]] = alignment.ways().at(theirs[i]);
}

/// The chosen layer whose output is added to this one's, as the two halves of a gate are; or null.
const Layer *addendOf(const Layer &layer, const Alignment &alignment)
{
    const Side &student = alignment.student();
    for (const NodeId user : student.flow.users[layer.output]) {
        for (const ValueId other :
             isOneOf(student.flow.node(user), {"add"}) ? student.flow.data[user] : std::vector<ValueId>()) {
            const NodeId maker = student.flow.maker[other];
            const int at = maker < 0 || other == layer.output ? -1 : student.layers.at[maker];
            if (at >= 0 && alignment.isChosen(student.layers.singles[at]))
                return &student.layers.singles[at];
        }
    }
    return nullptr;
}

/// The chosen layers that lead to a layer, and that layer.
Suspects branchTo(const Layer &layer, const Alignment &alignment)
{
    const Side &student = alignment.student();
    std::vector<bool> leadsThere(student.flow.graph.values.size());
    leadsThere[layer.output] = true;
    student.flow.markAncestors(leadsThere);
    Suspects branch;
    for (const Layer &other : student.layers.singles) {
        if (leadsThere[other.output] && alignment.waysOf(other).size() == other.keys().size())
            branch.push_back(&other);
    }
    return branch;
}

/// Each branch takes the ways of the next, but for the layers that they share. Empty unless they are alike.
Ways rotatedBranches(std::vector<Suspects> branches, const Alignment &alignment)
{
    constexpr std::size_t longest = 8;
    Suspects shared;
    std::ranges::set_intersection(branches[0], branches[1], std::back_inserter(shared));
    for (Suspects &branch : branches)
        std::erase_if(branch, [&](const Layer *layer) { return std::ranges::binary_search(shared, layer); });
    Ways ways;
    for (std::size_t at = 0; at < branches.size(); ++at) {
        const Suspects &own = branches[at];
        const Suspects &next = branches[(at + 1) % branches.size()];
        if (own.size() < 2 || own.size() > longest ||
            !std::ranges::equal(own, next,
                                [](const Layer *a, const Layer *b) { return haveSameShapes(*a, *b); }))
            return {};
        for (std::size_t i = 0; i < own.size(); ++i)
            moveWays(ways, *own[i], *next[i], alignment);
    }
    return ways;
}

} // namespace

Candidates exchanges(const Suspects &suspects, const Alignment &alignment)
{
    constexpr std::size_t mostPeers = 48;
    Suspects all = suspects;
    for (const Layer &other : alignment.student().layers.singles) {
        const auto isPeer = [&](const Layer *suspect) {
            return haveSameShapes(*suspect, other) && alignment.partnerOf(other.input) >= 0 &&
                   alignment.partnerOf(other.input) == alignment.partnerOf(suspect->input);
        };
        if (all.size() < mostPeers && alignment.isChosen(other) && std::ranges::count(all, &other) == 0 &&
            std::ranges::any_of(suspects, isPeer))
            all.push_back(&other);
    }
    Candidates found;
    std::map<std::size_t, Suspects> known;
    const auto addBranches = [&](const std::vector<std::size_t> &ends, double cost) {
        std::vector<Suspects> branches;
        branches.reserve(ends.size());
        for (const std::size_t end : ends)
            branches.push_back(known.contains(end) ? known[end]
                                                   : known[end] = branchTo(*all[end], alignment));
        if (Ways ways = rotatedBranches(std::move(branches), alignment); !ways.empty())
            found.push_back({cost, std::move(ways)});
    };
    for (std::size_t a = 0; a < suspects.size(); ++a) {
        for (std::size_t b = a + 1; b < all.size(); ++b) {
            if (!haveSameShapes(*all[a], *all[b]))
                continue;
            Ways &ways = found.emplace_back(Candidate{b < suspects.size() ? 0.0 : 0.4}).ways;
            moveWays(ways, *all[a], *all[b], alignment);
            moveWays(ways, *all[b], *all[a], alignment);
            if (const Layer *besideA = addendOf(*all[a], alignment), *besideB = addendOf(*all[b], alignment);
                besideA && besideB && besideA != all[b] && haveSameShapes(*besideA, *besideB)) {
                Candidate both = found.back();
                moveWays(both.ways, *besideA, *besideB, alignment);
                moveWays(both.ways, *besideB, *besideA, alignment);
                found.push_back(std::move(both));
            }
            if (b < suspects.size())
                addBranches({a, b}, 0.02);
            for (std::size_t c = a + 1; c < suspects.size() && b < suspects.size(); ++c) {
                if (c == b || !haveSameShapes(*all[a], *all[c]))
                    continue;
                Ways &cycle = found.emplace_back(Candidate{0.1}).ways;
                moveWays(cycle, *all[a], *all[b], alignment);
                moveWays(cycle, *all[b], *all[c], alignment);
                moveWays(cycle, *all[c], *all[a], alignment);
                addBranches({a, b, c}, 0.12);
            }
        }
    }
    return found;
}

} // namespace tensorgraft::proving
