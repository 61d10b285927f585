#pragma once

#include "core/match/assign/find_links.h"
#include "core/match/rules/generalise.h"
#include "core/match/rules/match_result.h"

namespace tensorgraft::matching {

/// The tensors that no link has, and the rules that say what becomes of them. Losing a weight, or leaving one
/// untrained, is a doubt.
class Leftovers {
public:
    Leftovers(const Rooted &source, const Rooted &target, const Findings &findings, const Taken &taken,
              const Context &context);

    const Keys &unused() const { return m_unused; }
    const Keys &missing() const { return m_missing; }

    std::vector<Suggestion> tensorDrops(Generality generality) const;
    /// For the source's plain values.
    std::vector<Suggestion> valueDrops(Generality generality) const;
    /// Fills what plainly has no source. Anything else stays unfilled, which stops a conversion.
    std::vector<Suggestion> fillers(Generality generality) const;

private:
    const Rooted &m_source;
    const Rooted &m_target;
    const Findings &m_findings;
    const Context &m_context;
    Keys m_unused;
    Keys m_missing;
    /// Training state and averages, where a root that was named takes them in.
    KeySet m_besideWeights;
};

} // namespace tensorgraft::matching
