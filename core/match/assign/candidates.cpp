#include "core/match/assign/candidates.h"

namespace tensorgraft::matching {
namespace {

// Scores are logarithms of odds.
constexpr double forFitting = 6;
constexpr double forNames = 12;
constexpr double forTheSameName = 6;
constexpr double forTheSameEnding = 2.5;
constexpr double forOrdinals = 4;
constexpr double forLikelyOrder = 2;
constexpr double againstContradiction = 10;
constexpr double againstImpossibleRank = 8;
/// A candidate this far behind the best of both its ends cannot win.
constexpr double hopeless = 14;

int compareOrdinals(const RepeatedLayer &a, const RepeatedLayer &b)
{
    const auto compare = [](const Ordinal &x, const Ordinal &y) {
        return x.of < 2 || x.of != y.of ? 0 : x.rank == y.rank ? 1 : -1;
    };
    const int within = compare(a.inBlock, b.inBlock);
    const int across = compare(a.acrossBlocks, b.acrossBlocks);
    if (within < 0 || across < 0)
        return -1;
    return within > 0 || across > 0 ? 1 : compare(a.overall, b.overall);
}

/// Whether the other norms of both blocks show that "after the attention" means different places in them.
bool standApart(const RepeatedLayer &a, const RepeatedLayer &b)
{
    return a.isRankedByWords && b.isRankedByWords && a.inBlock.of == b.inBlock.of && a.inBlock.of > 2 &&
           a.inBlock.rank != b.inBlock.rank && a.first().says("postattention") &&
           b.first().says("postattention");
}

/// In a segment of so many words that it is a name of its own, such as `rel_pos_h`.
bool endAlike(const RepeatedLayer &a, const RepeatedLayer &b)
{
    return a.first().meaning->bySegment.back().size() > 2 && lastSegment(a.name) == lastSegment(b.name);
}

/// From the segment of the first number on, or else the last segment: what a wrapper's prefix leaves as it
/// is.
std::string_view endingOf(const RepeatedLayer &repeated)
{
    const std::string_view name = repeated.name;
    const std::string_view head = name.substr(0, name.find_first_of("#0123456789"));
    return name.substr(head.size() - lastSegment(head).size());
}

double hintOf(const RepeatedLayer &a, const RepeatedLayer &b)
{
    const auto place = [](const Ordinal &ordinal) { return (ordinal.rank + 0.5) / ordinal.of; };
    const double distance = std::abs(place(a.likely) - place(b.likely));
    if (a.likely.of == b.likely.of)
        return distance == 0 ? forLikelyOrder : -distance;
    // With more layers at one end, the first ones are paired.
    const bool sameRank = a.acrossBlocks.rank == b.acrossBlocks.rank && a.inBlock.rank == b.inBlock.rank;
    return (sameRank ? forLikelyOrder : 0) - distance * distance;
}

} // namespace

Candidates::Candidates(ModelPair &models, LayoutFinder &layouts, const std::array<Layers, 2> &layers,
                       std::size_t depth, Needs needs, const Context &context)
    : m_models(models), m_layouts(layouts), m_context(context), m_needs(needs),
      m_repeated{repeatedLayersOf(layers[Source], depth, models.source.orderHasMeaning(), context),
                 repeatedLayersOf(layers[Target], depth, models.target.orderHasMeaning(), context)}
{
    makeUnits(Source);
    makeUnits(Target);
    findCandidates();
    dropHopeless();
}

void Candidates::makeUnits(Side side)
{
    std::vector<Unit> &units = m_units[side];
    for (const RepeatedLayer &repeated : m_repeated[side]) {
        m_context.throwIfStopped();
        units.push_back({{{static_cast<int>(units.size())}},
                         m_models.lexicon.weightedWordsOf(*repeated.first().meaning, side),
                         repeated.elements});
    }
    if (m_needs == Needs::Names)
        return;
    for (const Fusion &fusion : fusionsOf(m_repeated[side], m_context)) {
        m_context.throwIfStopped();
        Unit unit{fusion, units[fusion.parts.front()].weighted};
        for (const int part : fusion.parts) {
            unit.weighted.merge(units[part].weighted);
            unit.elements += units[part].elements;
        }
        units.push_back(unit);
    }
}

Pairing Candidates::pairingOf(const Unit &from, const Unit &to) const
{
    const auto partsOf = [&](const Unit &unit, Side side, const Layer &other) {
        std::vector<int> parts = unit.fusion.parts;
        // A fused tensor's name may give its parts in another order than the usual one.
        std::vector<int> stated;
        for (const std::string &word : other.meaning->own) {
            const auto found = std::ranges::find(unit.fusion.words, word);
            if (found != unit.fusion.words.end() &&
                std::ranges::count(stated, parts[found - unit.fusion.words.begin()]) == 0)
                stated.push_back(parts[found - unit.fusion.words.begin()]);
        }
        std::vector<Layers> instances;
        for (const int part : stated.size() == parts.size() ? stated : parts)
            instances.push_back(m_repeated[side][part].instances);
        return instances;
    };
    return {partsOf(from, Source, firstPartOf(to, Target).first()),
            partsOf(to, Target, firstPartOf(from, Source).first())};
}

void Candidates::consider(const Unit &from, const Unit &to, bool narrowed)
{
    m_context.throwIfStopped();
    const RepeatedLayer &a = firstPartOf(from, Source);
    const RepeatedLayer &b = firstPartOf(to, Target);
    const auto stacks = [](const RepeatedLayer &many, const RepeatedLayer &few) {
        return many.run * few.instances.size() == many.instances.size();
    };
    if ((from.isFusion() && to.isFusion()) ||
        (a.instances.size() != b.instances.size() && !stacks(a, b) && !stacks(b, a)))
        return;
    const bool plain = !from.isFusion() && !to.isFusion();
    Candidate candidate{.from = &from,
                        .to = &to,
                        .similarity = Lexicon::similarity(from.weighted, to.weighted),
                        .ordinals = compareOrdinals(a, b),
                        .sameName = plain && a.name == b.name && !standApart(a, b),
                        .narrowed = narrowed};
    // The names of norms tell their places in words that need not agree, such as `after` and `pre_mlp`.
    const bool placedNorm = a.inBlock.of > 1 && candidate.ordinals > 0 && a.first().says("norm");
    candidate.contradicts =
        standApart(a, b) || (!placedNorm && m_models.lexicon.contradict(from.weighted, to.weighted));
    if (m_needs != Needs::Shapes && !candidate.sameName &&
        (candidate.contradicts || candidate.similarity < similarEnough))
        return;
    if (m_needs == Needs::Names) {
        const auto ranks = std::ssize(b.first().shape()) - std::ssize(a.first().shape());
        const std::size_t axes = squeezed(a.first().shape()).size();
        const bool inflates = ranks == 1 && axes > 2;
        if (ranks != 0 && !inflates && axes != squeezed(b.first().shape()).size())
            return;
    } else if (const auto cost = m_layouts.cost(pairingOf(from, to))) {
        candidate.cost = *cost;
    } else {
        return;
    }
    const bool impossible =
        plain && a.likely.of == b.likely.of && (a.latest < b.earliest || b.latest < a.earliest);
    const bool guessedParts =
        (from.isFusion() && from.fusion.words.empty()) || (to.isFusion() && to.fusion.words.empty());
    candidate.evidence = forFitting + forNames * candidate.similarity + forOrdinals * candidate.ordinals -
                         candidate.cost + (candidate.sameName ? forTheSameName : 0) +
                         (endAlike(a, b) ? forTheSameEnding : 0) -
                         (candidate.contradicts ? againstContradiction : 0) -
                         (impossible ? againstImpossibleRank : 0) - (guessedParts ? 2 : 0);
    candidate.hint = hintOf(a, b);
    m_candidates.push_back(candidate);
}

void Candidates::findCandidates()
{
    // Only moves of elements are looked for, so the counts must be equal.
    std::map<std::uint64_t, std::array<std::vector<const Unit *>, 2>> buckets;
    for (const Side side : {Source, Target}) {
        for (const Unit &unit : m_units[side])
            buckets[m_needs == Needs::Names ? firstPartOf(unit, side).instances.size() : unit.elements][side]
                .push_back(&unit);
    }
    const std::size_t width = std::max<std::size_t>(candidateBudget / m_units[Source].size(), 3);
    for (const auto &[size, bucket] : buckets) {
        const auto &[sources, targets] = bucket;
        const bool narrowed = targets.size() > width;
        std::unordered_map<std::string_view, std::size_t> byName;
        for (std::size_t t = 0; narrowed && t < targets.size(); ++t)
            byName.try_emplace(endingOf(firstPartOf(*targets[t], Target)), t);
        for (std::size_t s = 0; s < sources.size(); ++s) {
            const auto namesake = byName.find(endingOf(firstPartOf(*sources[s], Source)));
            const std::size_t middle =
                namesake != byName.end() ? namesake->second : s * targets.size() / sources.size();
            const std::size_t first = narrowed ? middle - std::min(middle, width / 2) : 0;
            for (std::size_t t = first; t < std::min(first + width, targets.size()); ++t)
                consider(*sources[s], *targets[t], narrowed);
        }
    }
}

void Candidates::dropHopeless()
{
    std::unordered_map<const Unit *, double> best;
    for (const Candidate &candidate : m_candidates) {
        for (const Unit *unit : {candidate.from, candidate.to})
            best[unit] = std::max(best[unit], candidate.evidence);
    }
    std::erase_if(m_candidates, [&](const Candidate &candidate) {
        return candidate.evidence < std::min(best[candidate.from], best[candidate.to]) - hopeless;
    });
}

} // namespace tensorgraft::matching
