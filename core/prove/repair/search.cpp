#include "core/prove/repair/search.h"

#include "core/match/names/numbered_key.h"
#include "core/prove/repair/cells.h"
#include "core/prove/repair/combinations.h"
#include "core/prove/repair/input_orders.h"

#include <algorithm>

namespace tensorgraft::proving {
namespace {

using Trial = Alignment::Trial;

struct OutOfTime {};

/// A choice that may have to be taken back: a revision, a constant, or one that left values open.
struct Turn {
    Ways before;
    std::size_t hash;
    std::set<std::string> keys;
};

class Search {
public:
    Search(Alignment &alignment, const Guesses &guesses, const SearchOptions &options)
        : m_alignment(alignment), m_options(options), m_student(alignment.student()),
          m_frontier(alignment, guesses, options.blamesCodeFirst), m_combinations(m_frontier, alignment),
          m_comparer(alignment), m_inputOrders(alignment)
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
            m_result.end = isComplete()                ? End::Complete
                           : m_frontier.lacksSources() ? End::NoSource
                                                       : End::Stuck;
        } catch (const OutOfTime &) {
            m_result.end = End::OutOfTime;
        }
        if (m_result.end == End::Complete)
            findInterchangeable();
        if (m_result.end != End::Complete) {
            const std::vector<NodeId> next = m_frontier.window().nextNodes(1);
            m_result.student = m_frontier.roots().empty() ? -1 : m_frontier.roots()[0];
            m_result.teacher = next.empty() ? -1 : next[0];
            m_result.suspects = m_frontier.suspects();
            if (!m_frontier.pending().empty())
                m_result.suspects.insert(m_frontier.open().empty() ? m_result.suspects.begin()
                                                                   : m_result.suspects.end(),
                                         m_frontier.pending()[0].layer);
        }
        return std::move(m_result);
    }

private:
    /// From the cheap and likely to the dear. Each step stops at its first gain.
    bool advance()
    {
        if (tryTrusted() || tryKnownCode() || tryCell() || tryNext(16, 48) || tryCopies())
            return true;
        if (m_frontier.lacksSources())
            return tryLaterBlocks() || tryTogether(2, 48) || tryVariants(2, 96) || tryRoles(48) ||
                   tryTogether(3, 64);
        if ((!m_frontier.open().empty() || m_frontier.pending().empty()) &&
            (tryRevisions({0, 1}, 160) || tryFactorsAndCode()))
            return true;
        return tryTogether(2, 48) || tryRoles(48) || tryEach(m_combinations.alike()) || tryTogether(3, 64) ||
               tryNext(16, 160) || tryEach(m_combinations.exchangeAndNext()) || tryVariants(2, 96) ||
               tryRoles(300) || tryEach(m_combinations.chosenAgain(64)) || tryLaterBlocks() ||
               tryEach(m_combinations.revisionAndNext(100)) || tryNext(48, 400) || tryGuessingFar() ||
               tryEach(m_combinations.reorderedAndNext(500)) || tryRevisions({0, 1}, 400) ||
               tryFactorsAndCode() || tryVariants(6, 600) || tryRevisions({1, 4}, 600) ||
               tryTogether(4, 200) || tryTogether(2, 600) || tryEach(m_combinations.chosenAgain(400)) ||
               tryEach(m_combinations.revisionAndNext(500)) || tryInputOrders() ||
               tryEach(m_combinations.twoRevisions(800)) || tryTogether(3, 800) || tryTogether(6, 200) ||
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
            return std::ranges::any_of(m_frontier.suspects(), [&](const Layer *layer) {
                return turn.keys.contains(layer->main().keys[0]);
            });
        };
        const auto last = std::find_if(m_turns.rbegin(), m_turns.rend(), isSuspect);
        if (last == m_turns.rend() || m_returns++ == mostReturns || m_frontier.lacksSources())
            return false;
        m_regretted.insert(last->hash);
        m_alignment.returnTo(last->before);
        m_turns.erase(last.base() - 1, m_turns.end());
        return true;
    }

    /// Two like heads agree either way round, and then their places in the tuple say which is which.
    bool tryUncrossing()
    {
        return m_alignment.now().pairing.crossed > 0 && tryEach(m_frontier.exchangesOfHeads());
    }

    /// Heads that neither the outputs' names nor their places tell apart.
    void findInterchangeable()
    {
        const Alignment::Standing &now = m_alignment.now();
        for (const Candidate &other : m_frontier.exchangesOfHeads()) {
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

    bool isComplete() const { return m_frontier.pending().empty() && m_alignment.now().pairing.holds(); }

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
        m_frontier.survey();
        m_tried.clear();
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

    /// An order that queries and keys need may have been given to the values too, where nothing shows it yet.
    Trial withFewestRevised(Trial trial)
    {
        for (const Layer *layer : m_frontier.suspects()) {
            Ways fewer = trial.ways;
            std::ranges::for_each(layer->keys(), [&](const std::string &key) { fewer.erase(key); });
            const auto own = trial.ways.find(layer->main().keys[0]);
            if (!layer->mixes || fewer.empty() || own == trial.ways.end() ||
                std::ranges::count(own->second.ops, "rotary", &OpStep::name) == 0)
                continue;
            if (std::optional<Trial> other = m_alignment.attempt(std::move(fewer));
                other && other->standing.score >= trial.standing.score)
                trial = std::move(*other);
        }
        return trial;
    }

    Trial withFewestTurned(Trial trial)
    {
        const auto asGood = [&](Ways ways) {
            std::optional<Trial> other = m_alignment.attempt(std::move(ways));
            return other && other->standing.score >= trial.standing.score ? std::move(other) : std::nullopt;
        };
        std::vector<Ways> fewer = withFewerTurned(trial.ways, m_student.weights());
        // Until a later op shows the order, any order is as good, and so is none.
        if (fewer.empty() || asGood(without("rotary", trial.ways)))
            return trial;
        for (Ways &ways : fewer) {
            if (std::optional<Trial> plainer = asGood(std::move(ways)))
                return std::move(*plainer);
        }
        return trial;
    }

    /// Without the layers that had no part in the gain.
    void commit(Trial trial)
    {
        trial = withFewestTurned(withFewestRevised(std::move(trial)));
        const std::string &first = trial.ways.begin()->first;
        const bool fills = std::ranges::any_of(
            trial.ways, [](const auto &entry) { return entry.second.kind == Way::Kind::Fill; });
        if (!trial.isClean || fills || m_alignment.ways().contains(first)) {
            constexpr std::size_t mostKept = 16;
            Turn &turn = m_turns.emplace_back(
                Turn{m_alignment.ways(), std::hash<std::string>()(signatureOf(trial.ways))});
            for (const auto &[key, way] : trial.ways)
                turn.keys.insert(key);
            if (m_turns.size() > mostKept)
                m_turns.erase(m_turns.begin());
        }
        Ways needed = trial.ways;
        for (const Pending &next : m_frontier.pending()) {
            if (needed.contains(next.layer->main().keys[0]) &&
                !m_frontier.isInBundle(*next.layer, trial.ways) &&
                !trial.standing.studentSettled[next.layer->output])
                std::ranges::for_each(next.layer->keys(), [&](const std::string &key) { needed.erase(key); });
        }
        std::optional<Trial> fewer =
            needed.size() < trial.ways.size() ? m_alignment.attempt(needed) : std::nullopt;
        m_alignment.commit(fewer && fewer->standing.score > m_alignment.now().score ? std::move(*fewer)
                                                                                    : std::move(trial));
    }

    bool tryTrusted()
    {
        constexpr std::size_t deepest = 4;
        for (const Pending &next : m_frontier.ready()) {
            // A first guess that nothing has borne out is weighed against the other candidates.
            if ((m_options.blamesCodeFirst || !m_frontier.precedents().layersLike(*next.layer).empty()) &&
                tryEach(m_frontier.trusted(next), 2))
                return true;
        }
        for (const bool bundles : {true, false}) {
            Ways ways;
            for (const Pending &next : m_frontier.upcoming(deepest, bundles)) {
                const Candidates own = m_frontier.trusted(next);
                if (own.empty() ||
                    (!m_options.blamesCodeFirst && m_frontier.precedents().layersLike(*next.layer).empty()))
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
        return std::ranges::any_of(m_frontier.ready(), [&](const Pending &next) {
            if (tryEach(m_frontier.onlyByRoles(next)))
                return true;
            const Candidates &all = m_frontier.generated(next, offers);
            if (tryEach({all.begin(), all.begin() + static_cast<std::ptrdiff_t>(std::min(most, all.size()))}))
                return true;
            m_frontier.markFruitless(*next.layer);
            return false;
        });
    }

    /// The student may compute in each block what the teacher computes once. That gains nothing.
    bool tryCopies()
    {
        for (const Pending &next : m_frontier.ready()) {
            for (const Layer *like : m_frontier.precedents().layersLike(*next.layer)) {
                const ValueId wanted = m_alignment.partnerOf(like->output);
                const std::vector<std::string> theirs = like->keys();
                const std::vector<std::string> own = next.layer->keys();
                if (wanted < 0 ||
                    m_alignment.partnerOf(like->input) != m_alignment.partnerOf(next.layer->input) ||
                    matching::NumberedKey(theirs[0]).skeleton != matching::NumberedKey(own[0]).skeleton ||
                    m_frontier.window().hasUnusedFor(*next.layer))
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

    bool tryTogether(std::size_t count, std::size_t most)
    {
        return tryEach(m_combinations.together(count, true, most)) ||
               tryEach(m_combinations.together(count, false, most));
    }

    bool tryCell()
    {
        const std::vector<Pending> ready = m_frontier.ready();
        return std::ranges::any_of(ready, [&](const Pending &next) {
            return next.layer->isBlind && !m_options.blamesCodeFirst &&
                   tryEach(likeInputLayer(*next.layer, m_alignment));
        });
    }

    /// Two models may have no value in common for a long way.
    bool tryGuessingFar()
    {
        Ways ways;
        for (std::size_t i = 0; i < m_frontier.pending().size(); ++i) {
            const Candidates own = m_frontier.trusted(m_frontier.pending()[i]);
            if (own.empty())
                break;
            ways = merged(std::move(ways), own[0].ways);
            if (((i & (i + 1)) == 0 || i + 1 == m_frontier.pending().size()) && tryEach({{0, ways}}))
                return true;
        }
        return false;
    }

    bool tryVariants(std::size_t bases, std::size_t most)
    {
        return std::ranges::any_of(m_frontier.ready(), [&](const Pending &next) {
            return tryEach(m_combinations.variants(next, bases, most));
        });
    }

    bool tryRoles(std::size_t most) { return tryEach(cheapest(m_frontier.byRoles(), most)); }

    bool tryLaterBlocks()
    {
        return m_frontier.passOver() && (tryTrusted() || tryNext(16, 48) || tryCopies());
    }

    bool tryInputOrders()
    {
        constexpr std::size_t bases = 8;
        for (const Pending &next : m_frontier.ready()) {
            for (const Candidate &base : cheapest(m_frontier.generated(next, 16), bases)) {
                const Layer *source = m_frontier.sourceLayerOf(base, *next.layer);
                if (source && tryEach(m_inputOrders.applied(*next.layer, base.ways, *source)))
                    return true;
            }
        }
        return false;
    }

    bool tryRevisions(CostRange range, std::size_t most)
    {
        return tryEach(cheapest(m_frontier.revisions(range), most));
    }

    bool tryCode(bool knownOnly)
    {
        for (CodeDifference &difference : m_comparer.possible(m_frontier.open(), m_frontier.window())) {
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

    bool tryFactorsAndCode()
    {
        constexpr std::size_t most = 96;
        return (m_options.blamesCodeFirst && tryCode(false)) ||
               tryEach(cheapest(m_frontier.factorsAndOffsets(), most)) ||
               (!m_options.blamesCodeFirst && tryCode(false));
    }

    Alignment &m_alignment;
    const SearchOptions &m_options;
    const Side &m_student;
    Frontier m_frontier;
    Combinations m_combinations;
    CodeComparer m_comparer;
    InputOrders m_inputOrders;
    SearchResult m_result;
    bool m_hasTriedCode = false;
    std::vector<Turn> m_turns;
    std::unordered_set<std::size_t> m_regretted;
    decltype(Alignment::Standing::score) m_bestScore{};
    Ways m_bestWays;
    int m_returns = 0;

    /// Since the last commit.
    std::unordered_set<std::size_t> m_tried;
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
