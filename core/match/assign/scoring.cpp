#include "core/match/assign/scoring.h"

#include "core/base/text.h"
#include "core/match/assign/sinkhorn.h"

namespace tensorgraft::matching {
namespace {

// Scores are logarithms of odds.
constexpr double forFitting = 6;
constexpr double forNames = 12;
constexpr double forTheSameName = 6;
constexpr double forTheSameEnding = 2.5;
constexpr double forSupport = 6;
constexpr double forOrdinals = 4;
constexpr double forLikelyOrder = 2;
constexpr double againstContradiction = 10;
constexpr double againstImpossibleRank = 8;
/// A candidate this far behind the best of both its ends cannot win.
constexpr double hopeless = 14;

constexpr double clearlyBetter = 4;
constexpr double sureShare = 0.92;
constexpr double similarEnough = 0.25;
/// Beyond this many candidates in one assignment, only those near the same place in both models are tried.
constexpr std::size_t candidateBudget = 120'000;
constexpr std::size_t mostRivals = 4;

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

/// The candidates' offers and shares by the evidence alone, and the offers for each item.
struct Assignment {
    std::vector<Offer> offers;
    std::vector<double> shares;
    std::vector<std::vector<std::size_t>> offersFor;
};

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

/// One assignment, at one depth of blanking.
class Scoring {
public:
    Scoring(ModelPair &models, LayoutFinder &layouts, const std::array<Layers, 2> &layers, std::size_t depth,
            Needs needs, const Context &context)
        : m_models(models), m_layouts(layouts), m_context(context), m_depth(depth), m_needs(needs),
          m_repeated{repeatedLayersOf(layers[Source], depth, models.source.orderHasMeaning(), context),
                     repeatedLayersOf(layers[Target], depth, models.target.orderHasMeaning(), context)}
    {
        makeUnits(Source);
        makeUnits(Target);
    }

    std::vector<Pairing> solve(const Anchors &anchors);

private:
    const RepeatedLayer &firstPartOf(const Unit &unit, Side side) const
    {
        return m_repeated[side][unit.fusion.parts.front()];
    }
    std::size_t itemCount() const { return m_repeated[Source].size() + m_repeated[Target].size(); }
    int itemOf(int repeated, Side side) const
    {
        return repeated + (side == Source ? 0 : static_cast<int>(m_repeated[Source].size()));
    }

    void makeUnits(Side side);
    void findCandidates();
    void consider(const Unit &from, const Unit &to, bool narrowed);
    void dropHopeless();
    Pairing pairingOf(const Unit &from, const Unit &to) const;
    void deferContested(std::vector<std::size_t> &chosen, const std::vector<Offer> &offers) const;
    Evidence evidenceFor(const Candidate &candidate) const;
    bool namesDiffer(const Layer &a, const Layer &b) const;
    std::optional<Doubt> partnerDoubt(const Candidate &candidate) const;
    bool statesPartOrder(const Candidate &candidate) const;
    std::optional<std::size_t> closestRival(std::size_t index, const Assignment &assignment,
                                            const std::vector<bool> &isFirm) const;
    Doubt rivalryWith(const Candidate &own, const Candidate &rival) const;
    std::vector<Pairing> rivalsOf(std::size_t index, std::optional<std::size_t> closest,
                                  const Assignment &assignment) const;
    std::vector<Pairing> judge(const std::vector<std::size_t> &chosen, const Assignment &assignment) const;

    ModelPair &m_models;
    LayoutFinder &m_layouts;
    const Context &m_context;
    std::size_t m_depth;
    Needs m_needs;
    std::array<std::vector<RepeatedLayer>, 2> m_repeated;
    /// A repeated layer and its own unit have one index.
    std::array<std::vector<Unit>, 2> m_units;
    std::vector<Candidate> m_candidates;
};

void Scoring::makeUnits(Side side)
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

Pairing Scoring::pairingOf(const Unit &from, const Unit &to) const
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

void Scoring::consider(const Unit &from, const Unit &to, bool narrowed)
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
                        .sameName = plain && a.name == b.name,
                        .narrowed = narrowed};
    // The names of norms tell their places in words that need not agree, such as `after` and `pre_mlp`.
    const bool placedNorm = a.inBlock.of > 1 && candidate.ordinals > 0 && a.first().says("norm");
    candidate.contradicts = !placedNorm && m_models.lexicon.contradict(from.weighted, to.weighted);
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

void Scoring::findCandidates()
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

void Scoring::dropHopeless()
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

/// A repeated layer without a partner may be the true partner of one that was paired, only numbered in
/// another way. A later assignment, which sees both, decides.
void Scoring::deferContested(std::vector<std::size_t> &chosen, const std::vector<Offer> &offers) const
{
    const auto isContested = [&](const Candidate &candidate, Side side, const std::vector<int> &idle) {
        m_context.throwIfStopped();
        const Unit &own = side == Source ? *candidate.from : *candidate.to;
        const Unit &other = side == Source ? *candidate.to : *candidate.from;
        const RepeatedLayer &repeated = firstPartOf(own, side);
        const std::int64_t elements = repeated.first().main().tensor->count();
        std::size_t rivals = 0;
        for (const int index : idle) {
            const RepeatedLayer &rival = m_repeated[side][index];
            const WeightedWords &weighted = m_units[side][index].weighted;
            const auto alike = [&](const Layer *layer) { return layer->main().tensor->count() == elements; };
            if (rival.instances.size() != repeated.instances.size() &&
                Lexicon::similarity(weighted, other.weighted) > candidate.similarity - 0.15 &&
                !m_models.lexicon.contradict(weighted, other.weighted) &&
                std::ranges::any_of(rival.instances, alike))
                rivals += rival.instances.size();
        }
        return rivals >= repeated.instances.size();
    };
    for (std::size_t before = 0; before != chosen.size();) {
        before = chosen.size();
        std::vector<bool> used(itemCount());
        for (const std::size_t index : chosen) {
            for (const int item : offers[index].items)
                used[item] = true;
        }
        std::array<std::vector<int>, 2> idle;
        for (const Side side : {Source, Target}) {
            for (int repeated = 0; repeated < std::ssize(m_repeated[side]); ++repeated) {
                if (!used[itemOf(repeated, side)])
                    idle[side].push_back(repeated);
            }
        }
        const bool tooMany =
            chosen.size() * (idle[Source].size() + idle[Target].size()) > 10 * candidateBudget;
        std::erase_if(chosen, [&](std::size_t index) {
            const Candidate &candidate = m_candidates[index];
            return tooMany || isContested(candidate, Source, idle[Source]) ||
                   isContested(candidate, Target, idle[Target]);
        });
    }
}

Evidence Scoring::evidenceFor(const Candidate &candidate) const
{
    if (candidate.sameName)
        return {Evidence::Kind::SameName};
    const Words words = m_models.lexicon.shared(candidate.from->weighted, candidate.to->weighted);
    return {words.empty() ? Evidence::Kind::Place : Evidence::Kind::Words, words, candidate.ordinals > 0};
}

/// Whether each name ends in a word that the other lacks.
bool Scoring::namesDiffer(const Layer &a, const Layer &b) const
{
    const auto exceeds = [&](const Layer &one, const Layer &other) {
        Words words = m_models.lexicon.lacking(*one.meaning, *other.meaning);
        if (other.looksLikeNorm())
            std::erase(words, "norm");
        return !words.empty();
    };
    return exceeds(a, b) && exceeds(b, a);
}

/// Why the two may not belong together, even without a rival.
std::optional<Doubt> Scoring::partnerDoubt(const Candidate &candidate) const
{
    const RepeatedLayer &from = firstPartOf(*candidate.from, Source);
    const RepeatedLayer &to = firstPartOf(*candidate.to, Target);
    const Layer &a = from.first();
    const Layer &b = to.first();
    using enum Doubt::Kind;
    if (candidate.sameName)
        return std::nullopt;
    if (candidate.contradicts)
        return Doubt{Names, "the shapes fit, but the names disagree"};
    if (candidate.ordinals < 0)
        return Doubt{LayerOrder, "the shapes fit, but the layers come in another order"};
    if (candidate.narrowed && candidate.ordinals == 0 && candidate.similarity < 3 * similarEnough)
        return Doubt{Rival, "there are too many tensors of this shape to compare them all"};
    if (candidate.from->isFusion() || candidate.to->isFusion())
        return std::nullopt;
    const Shape shape = squeezed(a.shape());
    const bool commonShape = shape.size() < 2 || (shape.size() == 2 && shape[0] == shape[1]);
    const bool alone = a.repeats == 0 || b.repeats == 0;
    if ((commonShape && alone && candidate.ordinals == 0 && namesDiffer(a, b)) ||
        (candidate.cost >= 2 && candidate.similarity < similarEnough))
        return Doubt{Names, "the shapes fit, but the names differ"};
    const bool unnamed =
        candidate.from->weighted.choices.front() == 0 || candidate.to->weighted.choices.front() == 0;
    if (!commonShape && unnamed && (from.inBlock.of == 2 || to.inBlock.of == 2) && a.says("mlp") &&
        lastSegment(a.name) != lastSegment(b.name))
        return Doubt{Names, "the names do not say which of two like projections is the gate"};
    return std::nullopt;
}

/// True where nothing is fused.
bool Scoring::statesPartOrder(const Candidate &candidate) const
{
    const bool fuses = candidate.from->isFusion();
    if (!fuses && !candidate.to->isFusion())
        return true;
    const Words &parts = (fuses ? candidate.from : candidate.to)->fusion.words;
    const Layer &fused =
        (fuses ? firstPartOf(*candidate.to, Target) : firstPartOf(*candidate.from, Source)).first();
    return !parts.empty() &&
           std::ranges::all_of(parts, [&](const std::string &part) { return fused.says(part); });
}

std::vector<Pairing> Scoring::solve(const Anchors &anchors)
{
    findCandidates();
    dropHopeless();
    if (m_candidates.empty())
        return {};
    std::vector<Offer> offers;
    std::vector<Neighbourhood::Pair> pairs;
    std::vector<std::vector<std::size_t>> offersFor(itemCount());
    for (const Candidate &candidate : m_candidates) {
        m_context.throwIfStopped();
        Offer &offer = offers.emplace_back();
        std::array<double, 2> layers = {};
        for (const Side side : {Source, Target}) {
            for (const int part : (side == Source ? candidate.from : candidate.to)->fusion.parts) {
                offer.items.push_back(itemOf(part, side));
                offersFor[offer.items.back()].push_back(pairs.size());
                layers[side] += static_cast<double>(m_repeated[side][part].instances.size());
            }
        }
        pairs.push_back({candidate.from->fusion.parts.front(), candidate.to->fusion.parts.front(),
                         layers[Source], layers[Target]});
    }
    const Neighbourhood neighbourhood(m_repeated[Source], m_repeated[Target], anchors, m_depth, m_context);
    std::vector<double> support(offers.size());
    std::vector<double> shares;
    const auto settle = [&](bool withHints) {
        for (int round = 0; round < 3; ++round) {
            if (round > 0)
                support = neighbourhood.support(pairs, shares, m_context);
            for (std::size_t i = 0; i < offers.size(); ++i)
                offers[i].score = m_candidates[i].evidence + forSupport * support[i] +
                                  (withHints ? m_candidates[i].hint : 0);
            shares = sinkhornShares(offers, itemCount(), m_context);
        }
    };
    // Hints choose among equals, but certainty is judged without them.
    settle(false);
    const Assignment assignment{offers, shares, std::move(offersFor)};
    if (std::ranges::any_of(shares, [](double share) { return share > 0.01 && share < sureShare; }))
        settle(true);
    std::vector<std::size_t> chosen = winners(offers, shares, itemCount());
    if (m_depth > 0)
        deferContested(chosen, offers);
    std::ranges::sort(chosen);
    return judge(chosen, assignment);
}

/// The chosen candidates, with their evidence, doubts and rivals.
std::vector<Pairing> Scoring::judge(const std::vector<std::size_t> &chosen,
                                    const Assignment &assignment) const
{
    std::vector<Pairing> pairings;
    std::vector<bool> isFirm(itemCount());
    for (const std::size_t index : chosen) {
        m_context.throwIfStopped();
        const Candidate &candidate = m_candidates[index];
        Pairing &pairing = pairings.emplace_back(pairingOf(*candidate.from, *candidate.to));
        pairing.evidence = evidenceFor(candidate);
        if (auto doubt = partnerDoubt(candidate))
            pairing.doubts.push_back(std::move(*doubt));
        for (const int item : assignment.offers[index].items)
            isFirm[item] = pairing.doubts.empty() && statesPartOrder(candidate);
    }
    for (std::size_t i = 0; i < chosen.size(); ++i) {
        m_context.throwIfStopped();
        const Candidate &candidate = m_candidates[chosen[i]];
        Doubts &doubts = pairings[i].doubts;
        const std::optional<std::size_t> closest = closestRival(chosen[i], assignment, isFirm);
        if (doubts.empty() && closest)
            doubts.push_back(rivalryWith(candidate, m_candidates[*closest]));
        if (doubts.empty() && assignment.shares[chosen[i]] < sureShare)
            doubts.push_back({Doubt::Kind::Names, "little but the shapes speaks for it"});
        if (!statesPartOrder(candidate))
            doubts.insert(doubts.begin(), {Doubt::Kind::PartOrder,
                                           "the names do not say in which order the parts are fused"});
        // Even for a sure pair, which the order of the blocks may yet put in doubt.
        pairings[i].rivals = rivalsOf(chosen[i], closest, assignment);
    }
    return pairings;
}

std::vector<Pairing> Scoring::rivalsOf(std::size_t index, std::optional<std::size_t> closest,
                                       const Assignment &assignment) const
{
    std::vector<std::size_t> others;
    for (const int item : assignment.offers[index].items)
        others.insert(others.end(), assignment.offersFor[item].begin(), assignment.offersFor[item].end());
    std::erase(others, index);
    std::ranges::sort(others, std::greater(), [&](std::size_t other) {
        return std::tuple(other == closest, assignment.offers[other].score + m_candidates[other].hint, other);
    });
    others.erase(std::ranges::unique(others).begin(), others.end());
    std::vector<Pairing> rivals;
    for (std::size_t i = 0; i < std::min(others.size(), mostRivals); ++i)
        rivals.push_back(pairingOf(*m_candidates[others[i]].from, *m_candidates[others[i]].to));
    return rivals;
}

/// Empty when the candidate wins clearly, and not merely because a doubtful pair took a partner that suits as
/// well.
std::optional<std::size_t> Scoring::closestRival(std::size_t index, const Assignment &assignment,
                                                 const std::vector<bool> &isFirm) const
{
    const Offer &offer = assignment.offers[index];
    std::optional<std::size_t> rival;
    double most = assignment.shares[index] < sureShare ? 0.01 : 1;
    for (const int item : offer.items) {
        for (const std::size_t other : assignment.offersFor[item]) {
            const Offer &its = assignment.offers[other];
            const bool isHeld = std::ranges::any_of(its.items, [&](int wanted) {
                return isFirm[wanted] && std::ranges::count(offer.items, wanted) == 0;
            });
            const bool isInside = std::ranges::all_of(
                its.items, [&](int wanted) { return std::ranges::count(offer.items, wanted) > 0; });
            const bool suitsBetter = its.score > offer.score + (isHeld ? clearlyBetter : -1);
            const double weight = suitsBetter ? 1 : assignment.shares[other];
            // A hair less for a later one, which shares the target, as that reads better.
            if (!isInside && (suitsBetter || most < 1) && weight > most * 0.99) {
                most = weight;
                rival = other;
            }
        }
    }
    return rival;
}

Doubt Scoring::rivalryWith(const Candidate &own, const Candidate &rival) const
{
    const Side side = rival.from == own.from ? Target : Source;
    const auto nameOf = [&](const Candidate &candidate) {
        return firstPartOf(side == Source ? *candidate.from : *candidate.to, side).first().generalName();
    };
    if (nameOf(rival) == nameOf(own))
        return {Doubt::Kind::Rival, "it could as well belong to another layer"};
    return {Doubt::Kind::Rival,
            (side == Source ? "it could as well come from " : "it could as well go to ") + nameOf(rival)};
}

} // namespace

std::vector<Pairing> scoreAndAssign(ModelPair &models, LayoutFinder &layouts,
                                    const std::array<Layers, 2> &layers, std::size_t depth,
                                    const Anchors &anchors, Needs needs, const Context &context)
{
    return Scoring(models, layouts, layers, depth, needs, context).solve(anchors);
}

} // namespace tensorgraft::matching
