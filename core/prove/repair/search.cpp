#include "core/prove/repair/search.h"

#include "core/match/names/numbered_key.h"
#include "core/prove/repair/candidates.h"
#include "core/prove/repair/layouts.h"
#include "core/prove/repair/precedents.h"
#include "core/prove/repair/revisions.h"

#include <algorithm>

namespace tensorgraft::proving {
namespace {

using Direction = Dataflow::Direction;
using Trial = Alignment::Trial;

struct OutOfTime {};

void append(Candidates &all, Candidates more, double extraCost = 0)
{
    for (Candidate &candidate : more)
        all.emplace_back(std::move(candidate)).cost += extraCost;
}

Candidates cheapest(Candidates all, std::size_t most)
{
    sortByCost(all);
    all.resize(std::min(most, all.size()));
    return all;
}

Ways merged(Ways ways, const Ways &more)
{
    for (const auto &[key, way] : more)
        ways[key] = way;
    return ways;
}

/// A layer that is not chosen, and how many such lie before it.
struct Pending {
    const Layer *layer;
    int depth;
};

/// A choice that may have to be taken back: a revision, or one that left values open.
struct Turn {
    Ways before;
    std::size_t hash;
    std::set<std::string> keys;
};

class Search {
public:
    Search(Alignment &alignment, const Guesses &guesses, const SearchOptions &options)
        : m_alignment(alignment), m_guesses(guesses), m_options(options), m_student(alignment.student()),
          m_precedents(alignment), m_comparer(alignment)
    {
    }

    SearchResult run()
    {
        using End = SearchResult::End;
        try {
            for (survey(); isComplete() ? tryUncrossing() : advance() || goBack();)
                survey();
            if (m_bestScore > m_alignment.now().score) {
                m_alignment.returnTo(m_bestWays);
                survey();
            }
            m_result.end = isComplete() ? End::Complete : lacksSources() ? End::NoSource : End::Stuck;
        } catch (const OutOfTime &) {
            m_result.end = End::OutOfTime;
        }
        if (m_result.end == End::Complete)
            findInterchangeable();
        if (m_result.end != End::Complete && m_window) {
            const std::vector<NodeId> next = m_window->nextNodes(1);
            m_result.student = m_roots.empty() ? -1 : m_roots[0];
            m_result.teacher = next.empty() ? -1 : next[0];
            m_result.suspects = m_suspects;
            if (!m_pending.empty())
                m_result.suspects.insert(m_open.empty() ? m_result.suspects.begin() : m_result.suspects.end(),
                                         m_pending[0].layer);
        }
        return std::move(m_result);
    }

private:
    /// From the cheap and likely to the dear. Each step stops at its first gain.
    bool advance()
    {
        if (tryTrusted() || tryKnownCode() || tryNext(16, 48) || tryCopies())
            return true;
        if (lacksSources())
            return tryTogether(2, 48) || tryVariants(2, 96);
        if ((!m_open.empty() || m_pending.empty()) && (tryRevisions({0, 1}, 160) || tryFactorsAndCode()))
            return true;
        return tryTogether(2, 48) || tryAlike() || tryTogether(3, 64) || tryVariants(2, 96) ||
               tryChoosingAgain(64) || tryRevisionAndNext(100) || tryNext(48, 400) || tryGuessingFar() ||
               tryRevisions({0, 1}, 400) || tryFactorsAndCode() || tryVariants(6, 600) ||
               tryRevisions({1, 4}, 600) || tryTogether(4, 200) || tryTogether(2, 600) ||
               tryChoosingAgain(400) || tryRevisionAndNext(500) || tryTwoRevisions(800) ||
               tryTogether(3, 800) || tryTogether(6, 200) ||
               tryNext(m_alignment.teacher().layers.singles.size(), 1500);
    }

    /// A choice that was only partly right gains too, and may bar the way to the right one.
    bool goBack()
    {
        constexpr int mostReturns = 4;
        if (m_alignment.now().score > m_bestScore) {
            m_bestScore = m_alignment.now().score;
            m_bestWays = m_alignment.ways();
            m_returns = 0;
        }
        const auto isSuspect = [&](const Turn &turn) {
            return std::ranges::any_of(
                m_suspects, [&](const Layer *layer) { return turn.keys.contains(layer->main().keys[0]); });
        };
        const auto last = std::find_if(m_turns.rbegin(), m_turns.rend(), isSuspect);
        if (last == m_turns.rend() || m_returns++ == mostReturns || lacksSources())
            return false;
        m_regretted.insert(last->hash);
        m_alignment.returnTo(last->before);
        m_turns.erase(last.base() - 1, m_turns.end());
        return true;
    }

    /// Of the last layers before the outputs.
    Candidates exchangesOfHeads() const
    {
        const OutputPairing &pairing = m_alignment.now().pairing;
        std::vector<NodeId> makers;
        for (const auto &[theirs, own] : pairing.agreeing) {
            if (const NodeId maker = m_student.flow.maker[m_student.flow.graph.outputs[own].value];
                maker >= 0)
                makers.push_back(maker);
        }
        Suspects heads = pairing.agreeing.size() > 1 ? suspectsBefore(makers, m_alignment) : Suspects();
        std::erase_if(heads, [&](const Layer *head) {
            return std::ranges::count(heads, head->input, &Layer::input) < 2;
        });
        return exchanges(heads, m_alignment);
    }

    /// Two like heads agree either way round, and then their places in the tuple say which is which.
    bool tryUncrossing() { return m_alignment.now().pairing.crossed > 0 && tryEach(exchangesOfHeads()); }

    /// Heads that neither the outputs' names nor their places tell apart.
    void findInterchangeable()
    {
        const Alignment::Standing &now = m_alignment.now();
        for (const Candidate &other : exchangesOfHeads()) {
            const std::optional<Trial> trial = m_alignment.attempt(other.ways);
            if (!trial || !trial->standing.pairing.holds() || trial->standing.score[0] < now.score[0] ||
                trial->standing.pairing.agreeing == now.pairing.agreeing)
                continue;
            for (const auto &[key, way] : other.ways)
                m_result.interchangeable.insert(key);
        }
    }

    /// Inputs read only some rows of a table, and anything would pass for the others.
    bool joinsWhatIsNotRead(const Trial &trial)
    {
        const auto isLookedUp = [&](std::size_t stored) {
            return std::ranges::any_of(
                m_student.flow.users[m_student.flow.graph.stored[stored].value], [&](NodeId user) {
                    const GraphNode &node = m_student.flow.node(user);
                    return isOneOf(node, {"embedding", "index", "index_select"}) ||
                           (cutsElements(node) &&
                            m_student.flow.users[m_student.flow.graph.stored[stored].value].size() == 1 &&
                            node.results.size() == 1);
                });
        };
        for (const auto &[key, way] : trial.ways) {
            const bool isJoin = std::ranges::any_of(
                way.ops, [](const OpStep &op) { return op.name == "concat" && !runsOverMembers(op); });
            const bool isNew = way.kind == Way::Kind::Link && !m_alignment.ways().contains(key);
            const std::size_t parts =
                isJoin && isNew && std::ranges::any_of(m_student.uses.at(key), isLookedUp)
                    ? way.from.size() / way.members
                    : 0;
            for (std::size_t part = 0; part < parts; ++part) {
                Ways spoilt = trial.ways;
                spoilt[key].ops.insert(spoilt[key].ops.begin(),
                                       {"negate", {}, "part == " + std::to_string(part)});
                if (const std::optional<Trial> other = m_alignment.attempt(spoilt);
                    other && other->standing.score >= trial.standing.score)
                    return true;
            }
        }
        return false;
    }

    bool isComplete() const { return m_pending.empty() && m_alignment.now().pairing.holds(); }

    void survey()
    {
        for (CodeDifferences evident; !(evident = m_comparer.evident()).empty();) {
            for (CodeDifference &difference : evident) {
                if (std::optional<Trial> trial = m_alignment.attempt({}, difference.change)) {
                    m_alignment.commit(std::move(*trial));
                    m_result.code.push_back(std::move(difference));
                }
            }
        }
        m_window.emplace(m_alignment);
        m_tried.clear();
        m_generated.clear();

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
            if (const NodeId maker = m_student.flow.maker[m_student.flow.graph.outputs[own].value];
                maker >= 0)
                m_roots.push_back(maker);
        }
        m_suspects = suspectsBefore(m_roots, m_alignment);
    }

    /// Whether nothing is amiss so far, and no weight that the teacher has left could fill the next layers.
    bool lacksSources()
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
                       return way.kind == Way::Kind::Link && way.from.size() > 1;
                   });
               });
    }

    std::optional<Trial> gainOf(const Ways &ways, const Change &code = {})
    {
        if (std::chrono::steady_clock::now() > m_options.deadline)
            throw OutOfTime();
        m_alignment.maker().models.context.throwIfStopped();
        const std::size_t hash = std::hash<std::string>()(signatureOf(ways));
        if (!ways.empty() && (m_regretted.contains(hash) || !m_tried.insert(hash).second))
            return std::nullopt;
        ++m_result.trials;
        std::optional<Trial> trial = m_alignment.attempt(ways, code);
        if (!trial)
            return std::nullopt;
        // A new layer has values of its own to settle, so that alone is no gain.
        auto score = trial->standing.score;
        if (std::ranges::any_of(ways,
                                [&](const auto &entry) { return !m_alignment.ways().contains(entry.first); }))
            score.back() = 0;
        return score > m_alignment.now().score && !joinsWhatIsNotRead(*trial) ? std::move(trial)
                                                                              : std::nullopt;
    }

    /// A gain that leaves values open may be only partly right, so a few more are tried for a better one.
    bool tryEach(const Candidates &candidates, std::size_t furtherTrials = 24)
    {
        std::optional<Trial> best;
        for (const Candidate &candidate : candidates) {
            if (best && (best->isClean || furtherTrials-- == 0))
                break;
            std::optional<Trial> trial = gainOf(candidate.ways);
            if (trial && (!best || trial->standing.score > best->standing.score))
                best = std::move(trial);
        }
        if (best)
            commit(std::move(*best));
        return best.has_value();
    }

    /// Without the layers that had no part in the gain.
    void commit(Trial trial)
    {
        for (Ways &ways : withFewerTurned(trial.ways, m_student.weights())) {
            if (std::optional<Trial> plainer = m_alignment.attempt(std::move(ways));
                plainer && plainer->standing.score >= trial.standing.score) {
                trial = std::move(*plainer);
                break;
            }
        }
        const std::string &first = trial.ways.begin()->first;
        if (!trial.isClean || m_alignment.ways().contains(first)) {
            constexpr std::size_t mostKept = 16;
            Turn &turn = m_turns.emplace_back(
                Turn{m_alignment.ways(), std::hash<std::string>()(signatureOf(trial.ways))});
            for (const auto &[key, way] : trial.ways)
                turn.keys.insert(key);
            if (m_turns.size() > mostKept)
                m_turns.erase(m_turns.begin());
        }
        Ways needed = trial.ways;
        for (const Pending &next : m_pending) {
            if (needed.contains(next.layer->main().keys[0]) && !isInBundle(*next.layer, trial.ways) &&
                !trial.standing.studentSettled[next.layer->output])
                std::ranges::for_each(next.layer->keys(), [&](const std::string &key) { needed.erase(key); });
        }
        std::optional<Trial> fewer =
            needed.size() < trial.ways.size() ? m_alignment.attempt(needed) : std::nullopt;
        m_alignment.commit(fewer && fewer->standing.score > m_alignment.now().score ? std::move(*fewer)
                                                                                    : std::move(trial));
    }

    bool isInBundle(const Layer &layer, const Ways &ways) const
    {
        const Layer *bundle = bundleWith(layer);
        return bundle && std::ranges::all_of(bundle->main().keys,
                                             [&](const std::string &key) { return ways.contains(key); });
    }

    /// One of which no member is chosen, or null.
    const Layer *bundleWith(const Layer &layer) const
    {
        const auto found = std::ranges::find_if(m_student.layers.bundles, [&](const Layer &bundle) {
            return std::ranges::count(bundle.nodes, layer.nodes[0]) > 0 && m_alignment.waysOf(bundle).empty();
        });
        return found == m_student.layers.bundles.end() ? nullptr : &*found;
    }

    /// The first layers that wait, with a bundle in the place of its members if `bundles`.
    std::vector<Pending> upcoming(std::size_t count, bool bundles) const
    {
        std::vector<Pending> next;
        for (auto at = m_pending.begin(); at != m_pending.end() && next.size() < count; ++at) {
            const Layer *bundle = bundles ? bundleWith(*at->layer) : nullptr;
            if (!bundle || std::ranges::count(next, bundle, &Pending::layer) == 0)
                next.push_back({bundle ? bundle : at->layer, at->depth});
        }
        return next;
    }

    /// Those that could run now. One that has found nothing before, such as a head that is new, comes last.
    std::vector<Pending> ready() const
    {
        constexpr std::size_t most = 4;
        std::vector<Pending> all;
        std::ranges::copy_if(m_pending, std::back_inserter(all), [&](const Pending &next) {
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

    /// What held for like layers: the first guess if it did, and else their own ways.
    Candidates trusted(const Pending &next)
    {
        const std::vector<const Layer *> like = m_precedents.layersLike(*next.layer);
        const Ways guess = m_guesses.forAll(next.layer->keys());
        const bool guessHeld = like.empty() || m_options.blamesCodeFirst ||
                               std::ranges::all_of(m_alignment.waysOf(*like[0]), [&](const auto &entry) {
                                   const Way *first = m_guesses.find(entry.first);
                                   return first && first->signature() == entry.second.signature();
                               });
        Candidates all;
        if (!guess.empty())
            all.push_back({guessHeld ? -3.0 : -0.5, guess});
        const Offers offers = like.empty() ? Offers() : m_window->offersFor(*next.layer, next.depth, 12);
        for (std::size_t i = 0; i < like.size(); ++i)
            append(all, m_precedents.carriedOver(*like[i], *next.layer, offers),
                   -2 + 0.3 * static_cast<double>(i));
        sortByCost(all);
        return all;
    }

    const Candidates &generated(const Pending &next, std::size_t offers)
    {
        const auto [at, isNew] = m_generated.try_emplace({next.layer, offers});
        if (!isNew)
            return at->second;
        Candidates &all = at->second = trusted(next);
        // First, but not so far ahead that every combination with one of them comes before the others.
        for (Candidate &candidate : all)
            candidate.cost = -0.3 + candidate.cost / 100;
        for (Ways &ways : m_guesses.alternativesFor(
                 next.layer->keys(),
                 hintsFor(*next.layer, nullptr, Direction::Downstream, m_alignment).sizes))
            all.push_back({0.3, std::move(ways)});
        append(all,
               candidatesFor(*next.layer, m_window->offersFor(*next.layer, next.depth, offers), m_alignment));
        sortByCost(all);
        std::unordered_set<std::string> seen;
        std::erase_if(all, [&](const Candidate &candidate) {
            std::string signature;
            for (const auto &[key, way] : candidate.ways)
                signature += way.signature();
            return !seen.insert(signature).second;
        });
        return all;
    }

    bool tryTrusted()
    {
        constexpr std::size_t deepest = 4;
        for (const Pending &next : ready()) {
            // A first guess that nothing has borne out is weighed against the other candidates.
            if ((m_options.blamesCodeFirst || !m_precedents.layersLike(*next.layer).empty()) &&
                tryEach(trusted(next), 2))
                return true;
        }
        for (const bool bundles : {true, false}) {
            Ways ways;
            for (const Pending &next : upcoming(deepest, bundles)) {
                const Candidates own = trusted(next);
                if (own.empty() ||
                    (!m_options.blamesCodeFirst && m_precedents.layersLike(*next.layer).empty()))
                    break;
                ways = merged(std::move(ways), own[0].ways);
                if (tryEach({{0, ways}}))
                    return true;
            }
        }
        return false;
    }

    bool tryNext(std::size_t offers, std::size_t most)
    {
        return std::ranges::any_of(ready(), [&](const Pending &next) {
            const Candidates &all = generated(next, offers);
            if (tryEach({all.begin(), all.begin() + static_cast<std::ptrdiff_t>(std::min(most, all.size()))}))
                return true;
            m_fruitless.insert(next.layer);
            return false;
        });
    }

    /// The student may compute in each block what the teacher computes once. That gains nothing.
    bool tryCopies()
    {
        for (const Pending &next : ready()) {
            for (const Layer *like : m_precedents.layersLike(*next.layer)) {
                const ValueId wanted = m_alignment.partnerOf(like->output);
                const std::vector<std::string> theirs = like->keys();
                const std::vector<std::string> own = next.layer->keys();
                if (wanted < 0 ||
                    m_alignment.partnerOf(like->input) != m_alignment.partnerOf(next.layer->input) ||
                    matching::NumberedKey(theirs[0]).skeleton != matching::NumberedKey(own[0]).skeleton ||
                    m_window->hasUnusedFor(*next.layer))
                    continue;
                Ways ways;
                for (std::size_t i = 0; i < own.size(); ++i)
                    ways[own[i]] = m_alignment.ways().at(theirs[i]);
                std::optional<Trial> trial = m_alignment.attempt(std::move(ways));
                if (trial && trial->standing.partners[next.layer->output].value == wanted) {
                    m_alignment.commit(std::move(*trial));
                    return true;
                }
            }
        }
        return false;
    }

    /// For layers whose own values have no partner, such as a convolution whose bias comes later.
    bool tryTogether(std::size_t count, std::size_t most)
    {
        return std::ranges::any_of(std::array{true, false}, [&](bool bundles) {
            const std::vector<Pending> layers = upcoming(count, bundles);
            std::vector<std::vector<double>> costs;
            for (const Pending &next : layers)
                std::ranges::transform(generated(next, 16), std::back_inserter(costs.emplace_back()),
                                       &Candidate::cost);
            Candidates all;
            constexpr std::size_t mostRefused = 8;
            forCheapest(costs, layers.size() < count ? 0 : most * mostRefused,
                        [&](const std::vector<std::size_t> &at, double cost) {
                            Candidate combined{cost};
                            std::unordered_set<std::string> used;
                            for (std::size_t i = 0; i < at.size(); ++i) {
                                const Ways &ways = generated(layers[i], 16)[at[i]].ways;
                                const Way &main = ways.at(layers[i].layer->main().keys[0]);
                                if (main.kind == Way::Kind::Link && !used.insert(main.signature()).second)
                                    return false;
                                combined.ways.insert(ways.begin(), ways.end());
                            }
                            all.push_back(std::move(combined));
                            return all.size() == most;
                        });
            return tryEach(all);
        });
    }

    /// Two layers that take the same part of two tensors, as those of one gate do.
    bool tryAlike()
    {
        constexpr std::size_t most = 96;
        if (m_pending.size() < 2)
            return false;
        const auto cutOf = [](const Candidate &candidate, const Pending &next) {
            const Steps &ops = candidate.ways.at(next.layer->main().keys[0]).ops;
            return ops.empty() || ops[0].name != "slice" ? Steps() : Steps{ops[0]};
        };
        Candidates all;
        for (const Candidate &first : cheapest(generated(m_pending[0], 16), most)) {
            const Steps cut = cutOf(first, m_pending[0]);
            for (const Candidate &second :
                 cut.empty() ? Candidates() : cheapest(generated(m_pending[1], 16), most)) {
                if (matching::sameSteps(cut, cutOf(second, m_pending[1])))
                    all.push_back({first.cost + second.cost, merged(first.ways, second.ways)});
            }
        }
        return tryEach(cheapest(std::move(all), most));
    }

    /// Two models may have no value in common for a long way.
    bool tryGuessingFar()
    {
        Ways ways;
        for (std::size_t i = 0; i < m_pending.size(); ++i) {
            const Candidates own = trusted(m_pending[i]);
            if (own.empty())
                break;
            ways = merged(std::move(ways), own[0].ways);
            if (((i & (i + 1)) == 0 || i + 1 == m_pending.size()) && tryEach({{0, ways}}))
                return true;
        }
        return false;
    }

    const Layer *sourceLayerOf(const Candidate &candidate, const Layer &layer) const
    {
        const Way &way = candidate.ways.at(layer.main().keys[0]);
        for (const Offer &offer :
             way.kind == Way::Kind::Link ? m_window->offersFor(layer, 0, 48) : Offers()) {
            if (std::ranges::count(offer.layer->keys(), way.from.back()) > 0)
                return offer.layer;
        }
        return nullptr;
    }

    /// The likeliest sources, for inputs in another order or at another scale.
    bool tryVariants(std::size_t bases, std::size_t most)
    {
        return std::ranges::any_of(ready(), [&](const Pending &next) {
            const Layer &layer = *next.layer;
            Candidates all;
            std::unordered_set<std::string> seen;
            for (const Candidate &base : generated(next, 16)) {
                const Layer *source = sourceLayerOf(base, layer);
                if (seen.size() == bases)
                    break;
                if (!source || !seen.insert(base.ways.at(layer.main().keys[0]).signature()).second)
                    continue;
                const double cost = 0.2 * static_cast<double>(seen.size());
                append(all,
                       reorderedInputs(layer, base.ways,
                                       hintsFor(layer, source, Direction::Upstream, m_alignment)),
                       cost);
                append(all, rescaled(layer, base.ways, source, m_alignment), cost + 0.3);
                append(all,
                       reorderedOutputs(layer, base.ways, {},
                                        hintsFor(layer, source, Direction::Downstream, m_alignment), {0, 1},
                                        m_alignment),
                       cost + 0.6);
            }
            return tryEach(cheapest(std::move(all), most));
        });
    }

    Candidates revisions(CostRange range) const
    {
        Candidates all = range.least == 0 ? exchanges(m_suspects, m_alignment) : Candidates();
        append(all, transpositions(m_suspects, m_alignment));
        double rank = 0;
        for (const Layer *layer : m_suspects) {
            const Hints hints =
                hintsFor(*layer, m_alignment.counterpartOf(*layer), Direction::Downstream, m_alignment);
            for (Ways &ways : range.least == 0 ? m_guesses.alternativesFor(layer->keys(), hints.sizes)
                                               : std::vector<Ways>())
                all.push_back({rank, std::move(ways)});
            append(
                all,
                reorderedOutputs(*layer, m_alignment.waysOf(*layer), m_suspects, hints, range, m_alignment),
                rank);
            for (Ways &plainer : withoutAnOrder(m_alignment.waysOf(*layer))) {
                append(all, reorderedOutputs(*layer, plainer, m_suspects, hints, range, m_alignment),
                       rank + 0.1);
                all.push_back({rank, std::move(plainer)});
            }
            rank += layer->mixes ? 0.08 : 0;
        }
        return all;
    }

    bool tryRevisions(CostRange range, std::size_t most) { return tryEach(cheapest(revisions(range), most)); }

    bool tryChoosingAgain(std::size_t most)
    {
        Candidates all;
        for (const Layer *layer : m_suspects) {
            for (Candidate &other : cheapest(generated({layer, 0}, 16), most)) {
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
        return tryEach(cheapest(std::move(all), most));
    }

    /// A revision that only the next layer shows, such as the order of attention's values.
    bool tryRevisionAndNext(std::size_t most)
    {
        constexpr std::size_t again = 12;
        if (m_pending.empty())
            return false;
        Candidates firsts = revisions({0, 1});
        for (const Layer *layer : m_suspects)
            append(firsts, layer->mixes ? cheapest(generated({layer, 0}, 16), again) : Candidates(), -0.5);
        append(firsts, factorsAndOffsets());
        const Candidates seconds = cheapest(generated(m_pending[0], 16), 3);
        Candidates all;
        for (const Candidate &first : cheapest(std::move(firsts), most)) {
            for (std::size_t i = 0; i < seconds.size(); ++i)
                all.push_back(
                    {first.cost + 0.3 * static_cast<double>(i), merged(first.ways, seconds[i].ways)});
        }
        return tryEach(cheapest(std::move(all), most));
    }

    /// A role and an order, or two orders.
    bool tryTwoRevisions(std::size_t most)
    {
        constexpr std::size_t firsts = 24;
        Candidates all;
        Candidates starts = cheapest(revisions({0, 1}), firsts);
        for (const Layer *layer : m_suspects)
            append(starts, layer->mixes ? cheapest(generated({layer, 0}, 16), firsts / 2) : Candidates(),
                   0.3);
        for (const Candidate &first : starts) {
            for (const Layer *layer : m_suspects) {
                Ways own = m_alignment.waysOf(*layer);
                for (auto &[key, way] : own)
                    way = first.ways.contains(key) ? first.ways.at(key) : way;
                const Hints hints =
                    hintsFor(*layer, m_alignment.counterpartOf(*layer), Direction::Downstream, m_alignment);
                Candidates seconds = reorderedOutputs(*layer, own, m_suspects, hints, {0, 1}, m_alignment);
                append(seconds, first.ways.contains(layer->main().keys[0]) ? offset(*layer, own, hints)
                                                                           : Candidates());
                for (const Candidate &second : cheapest(std::move(seconds), firsts))
                    all.push_back({std::max(first.cost, 0.0) + second.cost, merged(first.ways, second.ways)});
            }
        }
        return tryEach(cheapest(std::move(all), most));
    }

    bool tryCode(bool knownOnly)
    {
        for (CodeDifference &difference : m_comparer.possible(m_open, *m_window)) {
            std::optional<Trial> trial = knownOnly && !m_comparer.isConfirmed(difference)
                                             ? std::nullopt
                                             : gainOf({}, difference.change);
            if (!trial)
                continue;
            m_alignment.commit(std::move(*trial));
            m_comparer.confirm(difference);
            m_result.code.push_back(std::move(difference));
            m_hasTriedCode = true;
            return true;
        }
        return false;
    }

    bool tryKnownCode() { return m_hasTriedCode && tryCode(true); }

    Candidates factorsAndOffsets() const
    {
        Candidates all;
        double rank = 0;
        for (const Layer *layer : m_suspects) {
            append(
                all,
                rescaled(*layer, m_alignment.waysOf(*layer), m_alignment.counterpartOf(*layer), m_alignment),
                rank);
            append(all,
                   offset(*layer, m_alignment.waysOf(*layer),
                          hintsFor(*layer, m_alignment.counterpartOf(*layer), Direction::Downstream,
                                   m_alignment)),
                   rank);
            rank += 0.03;
        }
        return all;
    }

    bool tryFactorsAndCode()
    {
        constexpr std::size_t most = 96;
        return (m_options.blamesCodeFirst && tryCode(false)) ||
               tryEach(cheapest(factorsAndOffsets(), most)) || (!m_options.blamesCodeFirst && tryCode(false));
    }

    Alignment &m_alignment;
    const Guesses &m_guesses;
    const SearchOptions &m_options;
    const Side &m_student;
    Precedents m_precedents;
    CodeComparer m_comparer;
    SearchResult m_result;
    std::unordered_set<const Layer *> m_fruitless;
    bool m_hasTriedCode = false;
    std::vector<Turn> m_turns;
    std::unordered_set<std::size_t> m_regretted;
    decltype(Alignment::Standing::score) m_bestScore{};
    Ways m_bestWays;
    int m_returns = 0;

    // These hold until the next commit.
    std::optional<Window> m_window;
    std::vector<Pending> m_pending;
    std::vector<NodeId> m_open;
    std::vector<NodeId> m_roots;
    Suspects m_suspects;
    std::unordered_set<std::size_t> m_tried;
    std::map<std::pair<const Layer *, std::size_t>, Candidates> m_generated;
};

} // namespace

Deadline deadlineAfter(std::chrono::duration<double> limit)
{
    constexpr std::chrono::duration<double> longest(1e8);
    return std::chrono::steady_clock::now() +
           std::chrono::duration_cast<Deadline::duration>(std::min(limit, longest));
}

Change SearchResult::teachersCode() const
{
    Change all;
    for (const CodeDifference &difference : code)
        all.add(difference.change);
    return all;
}

SearchResult search(Alignment &alignment, const Guesses &guesses, const SearchOptions &options)
{
    return Search(alignment, guesses, options).run();
}

} // namespace tensorgraft::proving
