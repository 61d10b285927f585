#include "core/prove/repair/frontier.h"

#include "core/match/names/numbered_key.h"
#include "core/prove/repair/candidates.h"
#include "core/prove/repair/exchanges.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace tensorgraft::proving {

using Direction = Dataflow::Direction;

constexpr std::ptrdiff_t mostWeighed = 48;

Frontier::Frontier(const Alignment &alignment, const Guesses &guesses, bool trustsGuesses)
    : m_alignment(alignment), m_guesses(guesses), m_student(alignment.student()),
      m_trustsGuesses(trustsGuesses), m_precedents(alignment), m_roles(alignment)
{
    survey();
}

void Frontier::survey()
{
    m_window.emplace(m_alignment);
    m_generated.clear();
    m_advice.clear();

    const std::vector<int> depths = m_student.layers.depths(
        m_student.flow, [&](const Layer &layer) { return !m_alignment.isChosen(layer); }, {});
    m_pending.clear();
    for (const Layer &layer : m_student.layers.singles) {
        if (!m_alignment.isChosen(layer))
            m_pending.push_back({&layer, depthOf(layer, m_student.flow, depths)});
    }
    const auto all = std::ssize(m_student.layers.singles);
    m_alignment.maker().models.context.progress(all - std::ssize(m_pending), all);

    m_open = m_alignment.openNodes();
    constexpr std::size_t mostRoots = 24;
    m_roots.assign(m_open.begin(),
                   m_open.begin() + static_cast<std::ptrdiff_t>(std::min(mostRoots, m_open.size())));
    if (!m_pending.empty())
        m_roots.push_back(m_pending[0].layer->nodes[0]);
    for (const auto &[theirs, own] : m_alignment.now().pairing.differing) {
        if (const NodeId maker = m_student.flow.maker[m_student.flow.graph.outputs[own].value]; maker >= 0)
            m_roots.push_back(maker);
    }
    m_suspects = suspectsBefore(m_roots, m_alignment);
}

bool Frontier::lacksSources()
{
    const Side &teacher = m_alignment.teacher();
    const auto isFilled = [&](const Pending &next) {
        return std::ranges::any_of(teacher.layers.singles, [&](const Layer &other) {
            return !m_alignment.now().teacherSettled[other.output] && !m_window->isUsed(other.main()) &&
                   other.main().count() * other.main().members() ==
                       next.layer->main().count() * next.layer->main().members();
        });
    };
    const auto isFedBySettled = [&](const Pending &next) {
        return next.depth > 0 ||
               (next.layer->input >= 0 && m_alignment.now().studentSettled[next.layer->input]);
    };
    constexpr std::size_t mostInHead = 6;
    if (m_pending.empty())
        return m_alignment.now().pairing.differing.empty() &&
               (m_open.empty() || !m_student.flow.weightsAt[m_open[0]].empty());
    return m_pending.size() <= mostInHead && m_alignment.now().pairing.differing.empty() &&
           std::ranges::all_of(m_pending, isFedBySettled) && std::ranges::none_of(m_pending, isFilled) &&
           std::ranges::none_of(m_pending, [&](const Pending &next) {
               return std::ranges::any_of(generated(next, 16), [&](const Candidate &candidate) {
                   const Way &way = candidate.ways.at(next.layer->main().keys[0]);
                   // Some rows of the old head fit a new one, with a norm folded in or without.
                   return way.kind == Way::Kind::Link && way.from.size() > 1 &&
                          std::ranges::count(way.ops, "slice", &OpStep::name) == 0;
               });
           });
}

bool Frontier::areAsGuessed(const Ways &ways) const
{
    return std::ranges::all_of(ways, [&](const auto &entry) {
        const Way *guess = m_guesses.find(entry.first);
        const std::vector<std::string> &from = m_alignment.ways().at(entry.first).from;
        return from.empty() || (guess && std::ranges::find_first_of(guess->from, from) != guess->from.end());
    });
}

bool Frontier::isInBundle(const Layer &layer, const Ways &ways) const
{
    const Layer *bundle = bundleWith(layer);
    return bundle && std::ranges::all_of(bundle->main().keys,
                                         [&](const std::string &key) { return ways.contains(key); });
}

const Layer *Frontier::bundleWith(const Layer &layer) const
{
    const auto found = std::ranges::find_if(m_student.layers.bundles, [&](const Layer &bundle) {
        return std::ranges::count(bundle.nodes, layer.nodes[0]) > 0 && m_alignment.waysOf(bundle).empty();
    });
    return found == m_student.layers.bundles.end() ? nullptr : &*found;
}

std::vector<Pending> Frontier::upcoming(std::size_t count, bool bundles) const
{
    std::vector<Pending> next;
    for (auto at = m_pending.begin(); at != m_pending.end() && next.size() < count; ++at) {
        const Layer *bundle = bundles ? bundleWith(*at->layer) : nullptr;
        if (!bundle || std::ranges::count(next, bundle, &Pending::layer) == 0)
            next.push_back({bundle ? bundle : at->layer, at->depth});
    }
    return next;
}

bool Frontier::passOver()
{
    return !m_pending.empty() && std::exchange(m_passedOver, m_pending[0].layer) != m_pending[0].layer;
}

std::vector<Pending> Frontier::ready() const
{
    constexpr std::size_t most = 4;
    std::vector<Pending> all;
    const bool looksFar = !m_pending.empty() && m_pending[0].layer == m_passedOver;
    const auto end =
        looksFar ? m_pending.end()
                 : std::ranges::find_if(m_pending, [](const Pending &next) { return next.depth > 1; });
    std::ranges::copy_if(m_pending.begin(), end, std::back_inserter(all), [&](const Pending &next) {
        return next.depth == 0 && (!next.layer->isBlind || &next == m_pending.data());
    });
    std::ranges::stable_partition(all,
                                  [&](const Pending &next) { return !m_fruitless.contains(next.layer); });
    std::vector<Pending> first;
    for (const Pending &next : std::span(all).first(std::min(most, all.size()))) {
        if (const Layer *bundle = bundleWith(*next.layer);
            bundle && std::ranges::count(first, bundle, &Pending::layer) == 0)
            first.push_back({bundle, 0});
        first.push_back(next);
    }
    return first;
}

bool Frontier::isMisplaced(const Layer &layer, const Ways &ways) const
{
    constexpr double mostMisfit = 0.25;
    const Way &way = ways.at(layer.main().keys[0]);
    return std::ranges::any_of(m_alignment.teacher().layers.singles, [&](const Layer &other) {
        return other.main().keys == way.from && m_alignment.arePartners(layer.input, other.input) &&
               m_alignment.likeness().misfit(layer, other) > mostMisfit;
    });
}

Candidates Frontier::trusted(const Pending &next)
{
    const std::vector<const Layer *> like = m_precedents.layersLike(*next.layer);
    const Ways guess = m_guesses.forAll(next.layer->keys());
    const bool guessHeld = like.empty() || m_trustsGuesses ||
                           std::ranges::all_of(m_alignment.waysOf(*like[0]), [&](const auto &entry) {
                               const Way *first = m_guesses.find(entry.first);
                               return first && first->signature() == entry.second.signature();
                           });
    Candidates all;
    if (!guess.empty() && (m_trustsGuesses || !isMisplaced(*next.layer, guess)))
        all.push_back({guessHeld ? -3.0 : -0.5, guess});
    const Offers offers = like.empty() ? Offers() : m_window->offersFor(*next.layer, next.depth, 12);
    for (std::size_t i = 0; i < like.size(); ++i)
        append(all, m_precedents.carriedOver(*like[i], *next.layer, offers),
               -2 + 0.3 * static_cast<double>(i));
    // Only the same layer of another block has shown what role this one has.
    if (!like.empty() && matching::NumberedKey(like[0]->main().keys[0]).skeleton !=
                             matching::NumberedKey(next.layer->main().keys[0]).skeleton)
        std::erase_if(all, [&](const Candidate &one) { return doubtByRoles(*next.layer, one.ways) > 0.5; });
    sortByCost(all);
    return all;
}

const Candidates &Frontier::generated(const Pending &next, std::size_t offers)
{
    const auto [at, isNew] = m_generated.try_emplace({next.layer, offers});
    if (!isNew)
        return at->second;
    Candidates &all = at->second = trusted(next);
    // First, but not so far ahead that every combination with one of them comes before the others.
    for (Candidate &candidate : all)
        candidate.cost = -0.3 + candidate.cost / 100;
    for (Ways &ways : m_guesses.alternativesFor(
             next.layer->keys(), hintsFor(*next.layer, nullptr, Direction::Downstream, m_alignment).sizes))
        all.push_back({0.3, std::move(ways)});
    if (Ways guess = m_guesses.forAll(next.layer->keys()); !guess.empty())
        all.push_back({0.3, std::move(guess)});
    // The guesses for two layers side by side may be right, but for each other.
    constexpr std::size_t neighbours = 6;
    const std::vector<std::string> own = next.layer->keys();
    for (const Pending &other : std::span(m_pending).first(std::min(neighbours, m_pending.size()))) {
        const std::vector<std::string> theirs = other.layer->keys();
        if (other.depth != next.depth || theirs == own || theirs.size() != own.size() ||
            other.layer->main().shape != next.layer->main().shape || m_guesses.forAll(theirs).empty())
            continue;
        Ways &ways = all.emplace_back(Candidate{0.3}).ways;
        for (std::size_t i = 0; i < own.size(); ++i)
            ways[own[i]] = *m_guesses.find(theirs[i]);
    }
    append(all, candidatesFor(*next.layer, m_window->offersFor(*next.layer, next.depth, offers),
                              m_window->derivedOffersFor(*next.layer, next.depth, offers), m_alignment));
    // Few models have the same weights twice.
    std::unordered_set<std::string> taken;
    for (const auto &[key, way] : m_alignment.ways()) {
        if (way.kind == Way::Kind::Link && way.part < 0 && !m_alignment.isChosen(*next.layer))
            taken.insert(way.signature());
    }
    for (Candidate &candidate : all)
        candidate.cost += taken.contains(candidate.ways.at(own[0]).signature()) ? 0.5 : 0;
    sortByCost(all);
    std::unordered_set<std::string> seen;
    std::erase_if(all, [&](const Candidate &candidate) {
        std::string signature;
        for (const auto &[key, way] : candidate.ways)
            signature += way.signature();
        return !seen.insert(signature).second;
    });
    for (Candidate &candidate : all | std::views::take(mostWeighed))
        candidate.cost += doubtByRoles(*next.layer, candidate.ways);
    sortByCost(all);
    return all;
}

const Frontier::Advice &Frontier::adviceFor(const Layer &layer)
{
    const auto [at, isNew] = m_advice.try_emplace(&layer);
    Advice &advice = at->second;
    if (!isNew || m_trustsGuesses)
        return advice;
    const std::string &main = layer.main().keys[0];
    advice.likeliest = m_roles.likeliestFor(layer, *m_window);
    std::erase_if(advice.likeliest, [&](const Candidate &one) { return !one.ways.contains(main); });
    std::unordered_set<std::string> seen;
    for (const Candidate &one : advice.likeliest) {
        if (seen.insert(one.ways.at(main).signature()).second)
            advice.kernels.emplace_back(one.ways.at(main), one.cost - advice.likeliest[0].cost);
    }
    return advice;
}

double Frontier::doubtByRoles(const Layer &layer, const Ways &ways)
{
    const std::string &main = layer.main().keys[0];
    for (const auto &[kernel, dearer] : adviceFor(layer).kernels) {
        if (m_alignment.maker().seemEqual(main, kernel, ways.at(main)))
            return std::min(0.7, 3 * dearer);
    }
    return 0;
}

Candidates Frontier::onlyByRoles(const Pending &next)
{
    constexpr double clearMargin = 0.1;
    const Advice &advice = adviceFor(*next.layer);
    if (advice.likeliest.empty() || m_roles.isOfCell(*next.layer))
        return advice.likeliest;
    const auto agrees = [&](const Candidate &candidate) {
        return std::ranges::all_of(next.layer->keys(), [&](const std::string &key) {
            return m_alignment.maker().seemEqual(key, advice.likeliest[0].ways.at(key),
                                                 candidate.ways.at(key));
        });
    };
    const bool isClear = advice.kernels.size() > 1 && advice.kernels[1].second >= clearMargin;
    return isClear && std::ranges::none_of(generated(next, 16) | std::views::take(mostWeighed), agrees)
               ? advice.likeliest
               : Candidates();
}

Candidates Frontier::byRoles()
{
    Suspects layers;
    std::ranges::transform(ready(), std::back_inserter(layers), &Pending::layer);
    layers.insert(m_open.empty() ? layers.end() : layers.begin(), m_suspects.begin(), m_suspects.end());
    return m_roles.around(layers, *m_window);
}

const Layer *Frontier::sourceLayerOf(const Candidate &candidate, const Layer &layer) const
{
    const Way &way = candidate.ways.at(layer.main().keys[0]);
    for (const Offer &offer : way.kind == Way::Kind::Link ? m_window->offersFor(layer, 0, 48) : Offers()) {
        const std::vector<std::string> keys = offer.layer->keys();
        if (std::ranges::find_first_of(keys, way.from) != keys.end() &&
            (way.from.size() == 1 || offer.layer->mixes == layer.mixes))
            return offer.layer;
    }
    return nullptr;
}

Candidates Frontier::revisions(CostRange range) const
{
    Candidates all = range.least == 0 ? exchanges(m_suspects, m_alignment) : Candidates();
    append(all, transpositions(m_suspects, m_alignment));
    double rank = 0;
    for (const Layer *layer : m_suspects) {
        const Hints hints =
            hintsFor(*layer, m_alignment.counterpartOf(*layer), Direction::Downstream, m_alignment);
        for (Ways &ways :
             range.least == 0 ? m_guesses.alternativesFor(layer->keys(), hints.sizes) : std::vector<Ways>())
            all.push_back({rank, std::move(ways)});
        append(all,
               reorderedOutputs(*layer, m_alignment.waysOf(*layer), m_suspects, hints, range, m_alignment),
               rank);
        for (Ways &plainer : withoutAnOrder(m_alignment.waysOf(*layer))) {
            append(all, reorderedOutputs(*layer, plainer, m_suspects, hints, range, m_alignment), rank + 0.1);
            all.push_back({rank, std::move(plainer)});
        }
        rank += layer->mixes ? 0.08 : 0;
    }
    return all;
}

Candidates Frontier::factorsAndOffsets() const
{
    Candidates all;
    double rank = 0;
    for (const Layer *layer : m_suspects) {
        append(all,
               rescaled(*layer, m_alignment.waysOf(*layer), m_alignment.counterpartOf(*layer), m_alignment),
               rank);
        append(
            all,
            offset(*layer, m_alignment.waysOf(*layer),
                   hintsFor(*layer, m_alignment.counterpartOf(*layer), Direction::Downstream, m_alignment)),
            rank);
        rank += 0.03;
    }
    return all;
}

Candidates Frontier::exchangesOfHeads() const
{
    const OutputPairing &pairing = m_alignment.now().pairing;
    std::vector<NodeId> makers;
    for (const auto &[theirs, own] : pairing.agreeing) {
        if (const NodeId maker = m_student.flow.maker[m_student.flow.graph.outputs[own].value]; maker >= 0)
            makers.push_back(maker);
    }
    Suspects heads = pairing.agreeing.size() > 1 ? suspectsBefore(makers, m_alignment) : Suspects();
    std::erase_if(
        heads, [&](const Layer *head) { return std::ranges::count(heads, head->input, &Layer::input) < 2; });
    return exchanges(heads, m_alignment);
}

} // namespace tensorgraft::proving
