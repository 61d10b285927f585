#include "core/prove/repair/combinations.h"

#include "core/prove/repair/exchanges.h"
#include "core/prove/repair/layouts.h"

#include <algorithm>

namespace tensorgraft::proving {

using Direction = Dataflow::Direction;

Candidates Combinations::together(std::size_t count, bool bundles, std::size_t most)
{
    const std::vector<Pending> layers = m_frontier.upcoming(count, bundles);
    std::vector<std::vector<double>> costs;
    for (const Pending &next : layers)
        std::ranges::transform(m_frontier.generated(next, 16), std::back_inserter(costs.emplace_back()),
                               &Candidate::cost);
    Candidates all;
    constexpr std::size_t mostRefused = 8;
    forCheapest(costs, layers.size() < count ? 0 : most * mostRefused,
                [&](const std::vector<std::size_t> &at, double cost) {
                    Candidate combined{cost};
                    std::unordered_set<std::string> used;
                    for (std::size_t i = 0; i < at.size(); ++i) {
                        const Ways &ways = m_frontier.generated(layers[i], 16)[at[i]].ways;
                        const Way &main = ways.at(layers[i].layer->main().keys[0]);
                        if (main.kind == Way::Kind::Link && !used.insert(main.signature()).second)
                            return false;
                        combined.ways.insert(ways.begin(), ways.end());
                    }
                    all.push_back(std::move(combined));
                    return all.size() == most;
                });
    return all;
}

Candidates Combinations::alike()
{
    constexpr std::size_t most = 96;
    if (m_frontier.pending().size() < 2)
        return {};
    const auto cutOf = [](const Candidate &candidate, const Pending &next) {
        const Steps &ops = candidate.ways.at(next.layer->main().keys[0]).ops;
        return ops.empty() || ops[0].name != "slice" ? Steps() : Steps{ops[0]};
    };
    Candidates all;
    for (const Candidate &first : cheapest(m_frontier.generated(m_frontier.pending()[0], 16), most)) {
        const Steps cut = cutOf(first, m_frontier.pending()[0]);
        for (const Candidate &second :
             cut.empty() ? Candidates() : cheapest(m_frontier.generated(m_frontier.pending()[1], 16), most)) {
            if (matching::sameSteps(cut, cutOf(second, m_frontier.pending()[1])))
                all.push_back({first.cost + second.cost, merged(first.ways, second.ways)});
        }
    }
    return cheapest(std::move(all), most);
}

Candidates Combinations::variants(const Pending &next, std::size_t bases, std::size_t most)
{
    const Layer &layer = *next.layer;
    Candidates all;
    std::unordered_set<std::string> seen;
    for (const Candidate &base : m_frontier.generated(next, 16)) {
        const Layer *source = m_frontier.sourceLayerOf(base, layer);
        if (seen.size() == bases)
            break;
        if (!source || !seen.insert(base.ways.at(layer.main().keys[0]).signature()).second)
            continue;
        const double cost = 0.2 * static_cast<double>(seen.size());
        append(all,
               reorderedInputs(layer, base.ways, hintsFor(layer, source, Direction::Upstream, m_alignment)),
               cost);
        append(all, rescaled(layer, base.ways, source, m_alignment), cost + 0.3);
        append(all,
               reorderedOutputs(layer, base.ways, {},
                                hintsFor(layer, source, Direction::Downstream, m_alignment), {0, 1},
                                m_alignment),
               cost + 0.6);
    }
    return cheapest(std::move(all), most);
}

Candidates Combinations::chosenAgain(std::size_t most)
{
    Candidates all;
    for (const Layer *layer : m_frontier.suspects()) {
        for (Candidate &other : cheapest(m_frontier.generated({layer, 0}, 16), most)) {
            other.cost += layer->mixes ? 0 : 0.5;

            const Ways chosen = m_alignment.waysOf(*layer);
            Ways mainAlone = withOrdersOf(chosen, other.ways);
            std::erase_if(mainAlone, [&](const auto &entry) {
                return std::ranges::count(layer->main().keys, entry.first) == 0;
            });
            all.push_back({other.cost, std::move(mainAlone)});
            all.push_back({other.cost, withOrdersOf(chosen, other.ways)});
            all.push_back(std::move(other));
        }
    }
    return cheapest(std::move(all), most);
}

Candidates Combinations::exchangeAndNext()
{
    constexpr std::size_t most = 24;
    Candidates all;
    if (m_frontier.pending().empty() || !m_frontier.open().empty())
        return all;
    const Candidates seconds = cheapest(m_frontier.generated(m_frontier.pending()[0], 16), 3);
    for (const Candidate &first : cheapest(exchanges(m_frontier.suspects(), m_alignment), most)) {
        for (const Candidate &second : m_frontier.areAsGuessed(first.ways) ? Candidates() : seconds)
            all.push_back({first.cost, merged(first.ways, second.ways)});
    }
    return all;
}

Candidates Combinations::revisionAndNext(std::size_t most)
{
    constexpr std::size_t again = 12;
    if (m_frontier.pending().empty())
        return {};
    Candidates firsts = m_frontier.revisions({0, 1});
    for (const Layer *layer : m_frontier.suspects())
        append(firsts, layer->mixes ? cheapest(m_frontier.generated({layer, 0}, 16), again) : Candidates(),
               -0.5);
    append(firsts, m_frontier.factorsAndOffsets());
    const Candidates seconds = cheapest(m_frontier.generated(m_frontier.pending()[0], 16), 3);
    Candidates all;
    for (const Candidate &first : cheapest(std::move(firsts), most)) {
        for (std::size_t i = 0; i < seconds.size(); ++i)
            all.push_back({first.cost + 0.3 * static_cast<double>(i), merged(first.ways, seconds[i].ways)});
    }
    return cheapest(std::move(all), most);
}

Candidates Combinations::twoRevisions(std::size_t most)
{
    constexpr std::size_t firsts = 24;
    Candidates all;
    Candidates starts = cheapest(m_frontier.revisions({0, 1}), firsts);
    for (const Layer *layer : m_frontier.suspects())
        append(starts,
               layer->mixes ? cheapest(m_frontier.generated({layer, 0}, 16), firsts / 2) : Candidates(), 0.3);
    for (const Candidate &first : starts) {
        for (const Layer *layer : m_frontier.suspects()) {
            Ways own = m_alignment.waysOf(*layer);
            for (auto &[key, way] : own)
                way = first.ways.contains(key) ? first.ways.at(key) : way;
            const Hints hints =
                hintsFor(*layer, m_alignment.counterpartOf(*layer), Direction::Downstream, m_alignment);
            Candidates seconds =
                reorderedOutputs(*layer, own, m_frontier.suspects(), hints, {0, 1}, m_alignment);
            append(seconds,
                   first.ways.contains(layer->main().keys[0]) ? offset(*layer, own, hints) : Candidates());
            // A role and a factor, as for queries that hold their scale.
            append(seconds,
                   first.ways.contains(layer->main().keys[0]) && first.ways.size() > own.size()
                       ? cheapest(rescaled(*layer, own, m_alignment.counterpartOf(*layer), m_alignment), 6)
                       : Candidates());
            for (const Candidate &second : cheapest(std::move(seconds), firsts))
                all.push_back({std::max(first.cost, 0.0) + second.cost, merged(first.ways, second.ways)});
        }
    }
    return cheapest(std::move(all), most);
}

Candidates Combinations::reorderedAndNext(std::size_t most)
{
    constexpr std::size_t bases = 2;
    constexpr std::size_t followers = 6;
    Candidates all;
    for (const bool bundles : {true, false}) {
        const std::vector<Pending> layers = m_frontier.upcoming(2, bundles);
        if (layers.size() < 2)
            continue;
        const Layer &layer = *layers[0].layer;
        const Candidates seconds = cheapest(m_frontier.generated(layers[1], 16), followers);
        for (const Candidate &base : cheapest(m_frontier.generated(layers[0], 16), bases)) {
            const Hints hints =
                hintsFor(layer, m_frontier.sourceLayerOf(base, layer), Direction::Downstream, m_alignment);
            for (const Candidate &first :
                 cheapest(reorderedOutputs(layer, base.ways, {}, hints, {0, 1.1}, m_alignment), most / 4)) {
                for (const Candidate &second : seconds)
                    all.push_back({base.cost + first.cost + second.cost, merged(first.ways, second.ways)});
            }
        }
    }
    return cheapest(std::move(all), most);
}

} // namespace tensorgraft::proving
