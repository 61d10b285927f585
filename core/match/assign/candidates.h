#pragma once

#include "core/match/assign/scoring.h"

namespace tensorgraft::matching {

/// Names that have less in common than this say nothing for a pair.
constexpr double similarEnough = 0.25;
/// Beyond this many candidates in one assignment, only those near the same place in both models are tried.
constexpr std::size_t candidateBudget = 120'000;

/// A repeated layer, or several that the other model may fuse.
struct Unit {
    Fusion fusion;
    WeightedWords weighted;
    std::uint64_t elements = 0;

    bool isFusion() const { return fusion.parts.size() > 1; }
};

struct Candidate {
    const Unit *from = nullptr;
    const Unit *to = nullptr;
    double similarity = 0;
    double cost = 0;
    /// Whether the numbers in the names agree (1) or disagree (-1) on its place.
    int ordinals = 0;
    bool sameName = false;
    bool contradicts = false;
    /// Whether it may have rivals that were not tried.
    bool narrowed = false;
    /// What can make it sure, and what only breaks ties.
    double evidence = 0;
    double hint = 0;
};

/// The pairs that the shapes allow at one depth of blanking, each scored by itself.
class Candidates {
public:
    Candidates(ModelPair &models, LayoutFinder &layouts, const std::array<Layers, 2> &layers,
               std::size_t depth, Needs needs, const Context &context);
    Candidates(const Candidates &) = delete;
    Candidates &operator=(const Candidates &) = delete;

    const std::vector<Candidate> &all() const { return m_candidates; }
    const Candidate &operator[](std::size_t index) const { return m_candidates[index]; }
    const std::vector<RepeatedLayer> &repeated(Side side) const { return m_repeated[side]; }
    const Unit &unitOf(int repeated, Side side) const { return m_units[side][repeated]; }
    const RepeatedLayer &firstPartOf(const Unit &unit, Side side) const
    {
        return m_repeated[side][unit.fusion.parts.front()];
    }
    /// The items of an assignment are the repeated layers of both models.
    std::size_t itemCount() const { return m_repeated[Source].size() + m_repeated[Target].size(); }
    int itemOf(int repeated, Side side) const
    {
        return repeated + (side == Source ? 0 : static_cast<int>(m_repeated[Source].size()));
    }
    Pairing pairingOf(const Unit &from, const Unit &to) const;

private:
    void makeUnits(Side side);
    void findCandidates();
    void consider(const Unit &from, const Unit &to, bool narrowed);
    void dropHopeless();

    ModelPair &m_models;
    LayoutFinder &m_layouts;
    const Context &m_context;
    Needs m_needs;
    std::array<std::vector<RepeatedLayer>, 2> m_repeated;
    /// A repeated layer and its own unit have one index.
    std::array<std::vector<Unit>, 2> m_units;
    std::vector<Candidate> m_candidates;
};

} // namespace tensorgraft::matching
