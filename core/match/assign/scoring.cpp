#include "core/match/assign/scoring.h"

#include "core/match/assign/judging.h"

namespace tensorgraft::matching {
namespace {

/// A logarithm of odds, as the candidates' own scores are.
constexpr double forSupport = 6;

/// A repeated layer without a partner may be the true partner of one that was paired, only numbered in
/// another way. A later assignment, which sees both, decides.
void deferContested(std::vector<std::size_t> &chosen, const Candidates &candidates,
                    const std::vector<Offer> &offers, const Lexicon &lexicon, const Context &context)
{
    const auto isContested = [&](const Candidate &candidate, Side side, const std::vector<int> &idle) {
        context.throwIfStopped();
        const Unit &own = side == Source ? *candidate.from : *candidate.to;
        const Unit &other = side == Source ? *candidate.to : *candidate.from;
        const RepeatedLayer &repeated = candidates.firstPartOf(own, side);
        const std::int64_t elements = repeated.first().main().tensor->count();
        std::size_t rivals = 0;
        for (const int index : idle) {
            const RepeatedLayer &rival = candidates.repeated(side)[index];
            const WeightedWords &weighted = candidates.unitOf(index, side).weighted;
            const auto alike = [&](const Layer *layer) { return layer->main().tensor->count() == elements; };
            if (rival.instances.size() != repeated.instances.size() &&
                Lexicon::similarity(weighted, other.weighted) > candidate.similarity - 0.15 &&
                !lexicon.contradict(weighted, other.weighted) && std::ranges::any_of(rival.instances, alike))
                rivals += rival.instances.size();
        }
        return rivals >= repeated.instances.size();
    };
    for (std::size_t before = 0; before != chosen.size();) {
        before = chosen.size();
        std::vector<bool> used(candidates.itemCount());
        for (const std::size_t index : chosen) {
            for (const int item : offers[index].items)
                used[item] = true;
        }
        std::array<std::vector<int>, 2> idle;
        for (const Side side : {Source, Target}) {
            for (int repeated = 0; repeated < std::ssize(candidates.repeated(side)); ++repeated) {
                if (!used[candidates.itemOf(repeated, side)])
                    idle[side].push_back(repeated);
            }
        }
        const bool tooMany =
            chosen.size() * (idle[Source].size() + idle[Target].size()) > 10 * candidateBudget;
        std::erase_if(chosen, [&](std::size_t index) {
            const Candidate &candidate = candidates[index];
            return tooMany || isContested(candidate, Source, idle[Source]) ||
                   isContested(candidate, Target, idle[Target]);
        });
    }
}

} // namespace

std::vector<Pairing> scoreAndAssign(ModelPair &models, LayoutFinder &layouts,
                                    const std::array<Layers, 2> &layers, std::size_t depth,
                                    const Anchors &anchors, Needs needs, const Context &context)
{
    const Candidates candidates(models, layouts, layers, depth, needs, context);
    if (candidates.all().empty())
        return {};
    std::vector<Offer> offers;
    std::vector<Neighbourhood::Pair> pairs;
    std::vector<std::vector<std::size_t>> offersFor(candidates.itemCount());
    for (const Candidate &candidate : candidates.all()) {
        context.throwIfStopped();
        Offer &offer = offers.emplace_back();
        std::array<double, 2> covered = {};
        for (const Side side : {Source, Target}) {
            for (const int part : (side == Source ? candidate.from : candidate.to)->fusion.parts) {
                offer.items.push_back(candidates.itemOf(part, side));
                offersFor[offer.items.back()].push_back(pairs.size());
                covered[side] += static_cast<double>(candidates.repeated(side)[part].instances.size());
            }
        }
        pairs.push_back({candidate.from->fusion.parts.front(), candidate.to->fusion.parts.front(),
                         covered[Source], covered[Target]});
    }
    const Neighbourhood neighbourhood(candidates.repeated(Source), candidates.repeated(Target), anchors,
                                      depth, context);
    std::vector<double> support(offers.size());
    std::vector<double> shares;
    const auto settle = [&](bool withHints) {
        for (int round = 0; round < 3; ++round) {
            if (round > 0)
                support = neighbourhood.support(pairs, shares, withHints, context);
            for (std::size_t i = 0; i < offers.size(); ++i)
                offers[i].score =
                    candidates[i].evidence + forSupport * support[i] + (withHints ? candidates[i].hint : 0);
            shares = sinkhornShares(offers, candidates.itemCount(), context);
        }
    };
    // Hints choose among equals, but certainty is judged without them.
    settle(false);
    const Assignment assignment{offers, shares, std::move(offersFor)};
    if (std::ranges::any_of(shares, [](double share) { return share > 0.01 && share < sureShare; }))
        settle(true);
    std::vector<std::size_t> chosen = winners(offers, shares, candidates.itemCount());
    if (depth > 0)
        deferContested(chosen, candidates, offers, models.lexicon, context);
    std::ranges::sort(chosen);
    return judgePairs(candidates, chosen, assignment, models.lexicon, context);
}

} // namespace tensorgraft::matching
