#include "core/match/assign/judging.h"

namespace tensorgraft::matching {
namespace {

constexpr double clearlyBetter = 4;
constexpr std::size_t mostRivals = 4;

class Judge {
public:
    Judge(const Candidates &candidates, const Assignment &assignment, Lexicon &lexicon,
          const Context &context)
        : m_candidates(candidates), m_assignment(assignment), m_lexicon(lexicon), m_context(context)
    {
    }

    std::vector<Pairing> judge(const std::vector<std::size_t> &chosen) const;

private:
    Evidence evidenceFor(const Candidate &candidate) const;
    bool namesDiffer(const Layer &a, const Layer &b) const;
    std::optional<Doubt> partnerDoubt(const Candidate &candidate) const;
    bool statesPartOrder(const Candidate &candidate) const;
    std::optional<std::size_t> closestRival(std::size_t index, const std::vector<bool> &isFirm) const;
    Doubt rivalryWith(const Candidate &own, const Candidate &rival) const;
    std::vector<Pairing> rivalsOf(std::size_t index, std::optional<std::size_t> closest) const;

    const Candidates &m_candidates;
    const Assignment &m_assignment;
    Lexicon &m_lexicon;
    const Context &m_context;
};

Evidence Judge::evidenceFor(const Candidate &candidate) const
{
    const bool isRenumbered =
        !m_candidates.firstPartOf(*candidate.from, Source).first().writtenName.empty() ||
        !m_candidates.firstPartOf(*candidate.to, Target).first().writtenName.empty();
    if (candidate.sameName && !isRenumbered)
        return {Evidence::Kind::SameName};
    const Words words = m_lexicon.shared(candidate.from->weighted, candidate.to->weighted);
    return {words.empty() ? Evidence::Kind::Place : Evidence::Kind::Words, words, candidate.ordinals > 0};
}

/// Whether each name ends in a word that the other lacks.
bool Judge::namesDiffer(const Layer &a, const Layer &b) const
{
    const auto exceeds = [&](const Layer &one, const Layer &other) {
        Words words = m_lexicon.lacking(*one.meaning, *other.meaning);
        if (other.looksLikeNorm())
            std::erase(words, "norm");
        return !words.empty();
    };
    return exceeds(a, b) && exceeds(b, a);
}

/// Why the two may not belong together, even without a rival.
std::optional<Doubt> Judge::partnerDoubt(const Candidate &candidate) const
{
    const RepeatedLayer &from = m_candidates.firstPartOf(*candidate.from, Source);
    const RepeatedLayer &to = m_candidates.firstPartOf(*candidate.to, Target);
    const Layer &a = from.first();
    const Layer &b = to.first();
    using enum Doubt::Kind;
    if (from.unplacedAmong != to.unplacedAmong)
        return Doubt{Names, "a norm of this name may end the attention or begin the MLP"};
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
bool Judge::statesPartOrder(const Candidate &candidate) const
{
    const bool fuses = candidate.from->isFusion();
    if (!fuses && !candidate.to->isFusion())
        return true;
    const Words &parts = (fuses ? candidate.from : candidate.to)->fusion.words;
    const Layer &fused = (fuses ? m_candidates.firstPartOf(*candidate.to, Target)
                                : m_candidates.firstPartOf(*candidate.from, Source))
                             .first();
    return !parts.empty() &&
           std::ranges::all_of(parts, [&](const std::string &part) { return fused.says(part); });
}

std::vector<Pairing> Judge::judge(const std::vector<std::size_t> &chosen) const
{
    std::vector<Pairing> pairings;
    std::vector<bool> isFirm(m_candidates.itemCount());
    for (const std::size_t index : chosen) {
        m_context.throwIfStopped();
        const Candidate &candidate = m_candidates[index];
        Pairing &pairing = pairings.emplace_back(m_candidates.pairingOf(*candidate.from, *candidate.to));
        pairing.evidence = evidenceFor(candidate);
        if (auto doubt = partnerDoubt(candidate))
            pairing.doubts.push_back(std::move(*doubt));
        for (const int item : m_assignment.offers[index].items)
            isFirm[item] = pairing.doubts.empty() && statesPartOrder(candidate);
    }
    for (std::size_t i = 0; i < chosen.size(); ++i) {
        m_context.throwIfStopped();
        const Candidate &candidate = m_candidates[chosen[i]];
        Doubts &doubts = pairings[i].doubts;
        const std::optional<std::size_t> closest = closestRival(chosen[i], isFirm);
        if (doubts.empty() && closest)
            doubts.push_back(rivalryWith(candidate, m_candidates[*closest]));
        if (doubts.empty() && m_assignment.shares[chosen[i]] < sureShare)
            doubts.push_back({Doubt::Kind::Names, "little but the shapes speaks for it"});
        if (!statesPartOrder(candidate))
            doubts.insert(doubts.begin(), {Doubt::Kind::PartOrder,
                                           "the names do not say in which order the parts are fused"});
        // Even for a sure pair, which the order of the blocks may yet put in doubt.
        pairings[i].rivals = rivalsOf(chosen[i], closest);
    }
    return pairings;
}

std::vector<Pairing> Judge::rivalsOf(std::size_t index, std::optional<std::size_t> closest) const
{
    std::vector<std::size_t> others;
    for (const int item : m_assignment.offers[index].items)
        others.insert(others.end(), m_assignment.offersFor[item].begin(), m_assignment.offersFor[item].end());
    std::erase(others, index);
    std::ranges::sort(others, std::greater(), [&](std::size_t other) {
        return std::tuple(other == closest, m_assignment.offers[other].score + m_candidates[other].hint,
                          other);
    });
    others.erase(std::ranges::unique(others).begin(), others.end());
    std::vector<Pairing> rivals;
    for (std::size_t i = 0; i < std::min(others.size(), mostRivals); ++i)
        rivals.push_back(m_candidates.pairingOf(*m_candidates[others[i]].from, *m_candidates[others[i]].to));
    return rivals;
}

/// Empty when the candidate wins clearly, and not merely because a doubtful pair took a partner that suits as
/// well.
std::optional<std::size_t> Judge::closestRival(std::size_t index, const std::vector<bool> &isFirm) const
{
    const Offer &offer = m_assignment.offers[index];
    std::optional<std::size_t> rival;
    double most = m_assignment.shares[index] < sureShare ? 0.01 : 1;
    for (const int item : offer.items) {
        for (const std::size_t other : m_assignment.offersFor[item]) {
            const Offer &its = m_assignment.offers[other];
            const bool isHeld = std::ranges::any_of(its.items, [&](int wanted) {
                return isFirm[wanted] && std::ranges::count(offer.items, wanted) == 0;
            });
            const bool isInside = std::ranges::all_of(
                its.items, [&](int wanted) { return std::ranges::count(offer.items, wanted) > 0; });
            const bool suitsBetter = its.score > offer.score + (isHeld ? clearlyBetter : -1);
            const double weight = suitsBetter ? 1 : m_assignment.shares[other];
            // A hair less for a later one, which shares the target, as that reads better.
            if (!isInside && (suitsBetter || most < 1) && weight > most * 0.99) {
                most = weight;
                rival = other;
            }
        }
    }
    return rival;
}

Doubt Judge::rivalryWith(const Candidate &own, const Candidate &rival) const
{
    const Side side = rival.from == own.from ? Target : Source;
    const auto nameOf = [&](const Candidate &candidate) {
        return m_candidates.firstPartOf(side == Source ? *candidate.from : *candidate.to, side)
            .first()
            .generalName();
    };
    if (nameOf(rival) == nameOf(own))
        return {Doubt::Kind::Rival, "it could as well belong to another layer"};
    return {Doubt::Kind::Rival,
            (side == Source ? "it could as well come from " : "it could as well go to ") + nameOf(rival)};
}

} // namespace

std::vector<Pairing> judgePairs(const Candidates &candidates, const std::vector<std::size_t> &chosen,
                                const Assignment &assignment, Lexicon &lexicon, const Context &context)
{
    return Judge(candidates, assignment, lexicon, context).judge(chosen);
}

} // namespace tensorgraft::matching
