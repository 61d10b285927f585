#include "core/prove/prove.h"

#include "core/match/names/numbered_key.h"
#include "core/model/model.h"
#include "core/prove/idle.h"
#include "core/prove/proof.h"
#include "core/prove/repair/pieces.h"
#include "core/prove/unread.h"
#include <fmt/core.h>

namespace tensorgraft {
namespace {

using namespace proving;
using End = SearchResult::End;

/// One search, for one set of the teacher's weights.
struct Round {
    /// It goes on from the ways of `start`. `searching` points to its alignment meanwhile.
    Round(const Models &models, Replacements varied, const matching::TensorLinks &links, const Ways &start,
          Deadline deadline, const Alignment *&searching)
        : maker{models, std::move(varied)}, guesses(links, maker), alignment(maker)
    {
        if (std::optional<Alignment::Trial> trial = start.empty() ? std::nullopt : alignment.attempt(start))
            alignment.commit(std::move(*trial));
        searching = &alignment;
        result = search(alignment, guesses, {deadline});
        searching = nullptr;
    }

    WayMaker maker;
    Guesses guesses;
    Alignment alignment;
    SearchResult result;
};

/// The student may do without a bias of zeros or a scale of ones, so those near the stop get their values
/// back.
Replacements lessVaried(const Round &round)
{
    const Side &teacher = round.alignment.teacher();
    const Window window(round.alignment);
    constexpr std::size_t nearest = 3;
    std::set<std::string> skeletons;
    std::size_t seen = 0;
    for (const Layer &layer : teacher.layers.singles) {
        if (round.alignment.now().teacherSettled[layer.output] || seen++ >= nearest)
            continue;
        for (const std::string &key : layer.keys()) {
            if (round.maker.varied.contains(key) && !window.isUsed({{key}}))
                skeletons.insert(matching::NumberedKey(key).skeleton);
        }
    }
    Replacements varied = round.maker.varied;
    std::erase_if(varied, [&](const auto &entry) {
        return skeletons.contains(matching::NumberedKey(entry.first).skeleton);
    });
    return varied.size() < round.maker.varied.size() ? varied : Replacements();
}

class Prover {
public:
    /// `seen` is the teacher as the search should see it.
    Prover(const ProofRequest &request, const Program &seen, Deadline deadline, const Context &context)
        : m_request(request), m_context(observed(context)), m_deadline(deadline),
          m_models(seen, request.twin ? *request.twin : request.student, request.gpu, m_context)
    {
        m_models.seed = request.seed;
    }

    ProofReport run()
    {
        match(teacher().weights(), student().weights(), m_request.matching, m_context, &m_findings);
        if (m_request.amendStart)
            m_request.amendStart(m_models, m_findings);
        m_models.studentsBuffers = linkedBuffers(m_findings.links, m_models);
        searchWholeAndInPieces();
        const SearchResult &result = m_round->result;
        m_anchors = result.end == End::NoSource ? anchorsOf(m_round->alignment) : std::vector<Anchor>();

        JudgedWays ways = completed(m_round->alignment, m_round->guesses);
        m_report.unreadInSource = unreadWeightsOf(teacher());
        m_report.unreadInTarget = unreadWeightsOf(student());
        const Proof proof = proved(ways);
        judge(ways, proof);
        m_report.failure = proof.failure;
        m_report.pairedOutputs = proof.paired;
        m_report.outputsOnlyInTeacher = proof.onlyTeacher;
        m_report.outputsOnlyInStudent = proof.onlyStudent;
        m_report.inputs = proof.inputs;
        m_report.error = proof.error;
        m_report.errorOfOwnCode = proof.errorOfOwnCode;
        m_report.teachersCode = std::make_shared<Change>(result.teachersCode());
        m_report.divergences = divergencesOf(result, m_round->alignment);
        if (proof.holds())
            std::erase_if(m_report.divergences,
                          [](const Divergence &one) { return one.cause != Divergence::Cause::Code; });
        m_report.found = m_request.twin ? rulesForResized(std::move(ways))
                                        : rulesFor(ways, m_round->maker, student().weights(), m_findings);
        settleDrops(proof);
        return std::move(m_report);
    }

private:
    const Side &teacher() const { return m_models.teacher; }
    const Side &student() const { return m_models.student; }

    /// The search reports its progress after each choice.
    Context observed(Context context)
    {
        context.onProgress = [this, outer = context](std::int64_t done, std::int64_t total) {
            outer.progress(done, total);
            if (m_request.onStep && m_searching)
                m_request.onStep(*m_searching);
        };
        return context;
    }

    void searchWholeAndInPieces()
    {
        const Pieces pieces(student());
        for (const bool inPieces : {pieces.areInSeries(), !pieces.areInSeries()}) {
            if ((inPieces && pieces.empty()) || (m_round && m_round->result.end != End::Stuck))
                continue;
            std::unique_ptr<Round> round =
                searchWhileItHelps(m_models, m_findings.links, inPieces ? waysIn(pieces) : Ways());
            if (!m_round || round->result.end == End::Complete ||
                round->alignment.now().score > m_round->alignment.now().score)
                m_round = std::move(round);
        }
    }

    Ways waysIn(const Pieces &pieces)
    {
        Models models(teacher().program, pieces.program(), m_request.gpu, m_context);
        models.seed = m_models.seed;
        models.studentsBuffers = m_models.studentsBuffers;
        matching::Findings findings;
        match(models.teacher.weights(), models.student.weights(), m_request.matching, m_context, &findings);
        const std::unique_ptr<Round> round = searchWhileItHelps(models, findings.links, {});
        // The proof will see only whole weights reached, so each piece must be reached here.
        const SearchResult &result = round->result;
        std::set<std::string> reached;
        if (result.end == End::Complete ||
            (result.end == End::NoSource && !anchorsOf(round->alignment).empty())) {
            Claim claim{.teachersCode = result.teachersCode()};
            claim.anchors = result.end == End::NoSource ? anchorsOf(round->alignment) : std::vector<Anchor>();
            claim.teachersWeights = round->maker.varied;
            claim.studentsWeights = round->maker.changeFor(round->alignment.ways());
            reached = check(models, claim, m_deadline).reached;
        }
        Ways ways = round->alignment.ways();
        std::erase_if(ways, [&](const auto &entry) {
            return !student().uses.contains(entry.first) && !reached.contains(entry.first);
        });
        return pieces.assembled(std::move(ways), round->maker);
    }

    std::unique_ptr<Round> searchWhileItHelps(const Models &models, const matching::TensorLinks &links,
                                              const Ways &start)
    {
        constexpr int mostRounds = 5;
        Replacements varied = variedConstants(models.teacher, m_context);
        std::unique_ptr<Round> best;
        for (int number = 1;; ++number) {
            auto round =
                std::make_unique<Round>(models, std::move(varied), links, start, m_deadline, m_searching);
            m_report.trials += round->result.trials;
            const bool isLast = round->result.end != End::Stuck || round->maker.varied.empty();
            const bool gains = !best || round->alignment.ways().size() > best->alignment.ways().size();
            varied = isLast || !gains || number + 1 == mostRounds ? Replacements() : lessVaried(*round);
            if (gains || round->result.end != End::Stuck)
                best = std::move(round);
            if (isLast)
                return best;
        }
    }

    /// The proof is of the recipe's text, planned on the files as `convert` will.
    Proof proved(const JudgedWays &ways)
    {
        const Rooted &source = m_request.teacher.weights;
        const Rooted &target = student().view.stored();
        const MatchResult rules = rulesFor(ways, m_round->maker, student().weights(), m_findings);
        const Plan plan = makePlan({.recipe = parseRecipe(formatMatch(rules, source, target, m_context)),
                                    .sources = {{source.checkpoint()}},
                                    .target = target.checkpoint(),
                                    .sourceRoot = source.root(),
                                    .targetRoot = target.root()},
                                   m_context);
        Claim claim{.teachersCode = m_round->result.teachersCode(), .anchors = m_anchors};
        const Dataflow &flow = student().flow;
        for (std::size_t i = 0; i < flow.graph.stored.size(); ++i) {
            const compute::Graph::Stored &stored = flow.graph.stored[i];
            const PlannedTensor *planned =
                stored.kind == compute::Graph::Stored::Kind::Constant ? nullptr : plan.find(stored.key);
            const TensorPtr tensor = !planned                   ? nullptr
                                     : planned->beforeFinalCast ? planned->beforeFinalCast
                                                                : planned->tensor;
            if (tensor && tensor->hasData() && tensor->shape() == flow.shapeOf(stored.value))
                claim.studentsWeights.tensors[stored.value] = tensor;
            else if (m_round->alignment.ways().contains(flow.weightKeys[i]) &&
                     !flow.users[stored.value].empty())
                return {.failure =
                            fmt::format("what was found for {} cannot be written as a rule", stored.key)};
            else if (m_anchors.empty() && !flow.weightKeys[i].empty() && !flow.users[stored.value].empty())
                return {.failure = fmt::format("nothing fits {}", stored.key)};
        }
        if (m_round->result.end == End::OutOfTime)
            return {.failure = "the time is up"};
        Proof proof = check(m_models, claim, m_deadline);
        if (proof.holds() && proof.reached.size() < student().uses.size() && !m_round->maker.varied.empty()) {
            claim.teachersWeights = m_round->maker.varied;
            claim.studentsWeights.add(m_round->maker.changeFor(m_round->alignment.ways()));
            const Proof behindZeros = check(m_models, claim, m_deadline);
            proof.reached.insert(behindZeros.reached.begin(), behindZeros.reached.end());
        }
        return proof;
    }

    /// What lies before the place where a failed search stopped.
    std::set<std::string> settledKeys() const
    {
        std::set<std::string> keys;
        for (const Layer &layer : student().layers.singles) {
            if (m_round->result.end != End::Complete && m_round->alignment.now().studentSettled[layer.output])
                std::ranges::copy(layer.keys(), std::inserter(keys, keys.end()));
        }
        for (const Layer *layer : m_round->result.suspects)
            std::ranges::for_each(layer->keys(), [&](const std::string &key) { keys.erase(key); });
        return keys;
    }

    void judge(JudgedWays &ways, const Proof &proof)
    {
        const std::set<std::string> idle = idleWeightsOf(student(), m_round->alignment.ways());
        std::set<std::string> shown = proof.holds() ? proof.reached : settledKeys();
        std::erase_if(shown, [&](const std::string &key) { return idle.contains(key); });
        for (const Item *item : student().weights().items()) {
            const std::string key(student().weights().keyOf(*item));
            if (!student().uses.contains(key))
                continue;
            const auto found = ways.find(key);
            const bool isResized =
                found != ways.end() && (found->second.way.isResized || isCutShort(key, ways));
            const bool isOpen = found != ways.end() && m_round->result.interchangeable.contains(key) &&
                                !isNamed(key, found->second.way);
            if (found != ways.end() && shown.contains(key) && !isResized && !isOpen) {
                found->second = {found->second.way, {Evidence::Kind::Run}};
                ++m_report.proved;
                continue;
            }
            if (proof.holds() && found != ways.end() && idle.contains(key) &&
                isLikeProved(key, ways, shown)) {
                found->second = {found->second.way, {Evidence::Kind::Place}};
                m_report.unreadInTarget.push_back(key);
                continue;
            }
            m_report.unproved.push_back(key);
            if (found != ways.end())
                found->second.doubts.push_back(
                    {Doubt::Kind::Unproved,
                     isResized ? "it has another size, which no run can prove"
                     : isOpen  ? "it could change places with another head, and their outputs' names do not "
                                 "say which is which"
                     : proof.holds() ? "no input reached it on the way to an output that both models have"
                                     : "the models disagree here or before"});
        }
    }

    /// Whether the matcher is sure of it too.
    bool isNamed(const std::string &key, const Way &way) const
    {
        const LinkMethodPtr method = m_round->guesses.methodOf(key);
        return method && method->isSure() && method->evidence.kind != Evidence::Kind::Place &&
               m_round->guesses.find(key)->signature() == way.signature();
    }

    /// Whether it is a part of a table, the rest of which no weight gets. Some tables begin with unused rows.
    bool isCutShort(const std::string &key, const JudgedWays &ways) const
    {
        const Way &way = ways.at(key).way;
        constexpr std::int64_t mostUnused = 2;
        const TensorPtr own = student().weights().findTensor(key);
        if (way.from.size() != 1 || way.ops.empty() || way.ops[0].name != "slice" || own->rank() < 2 ||
            way.part >= 0)
            return false;
        const Value &arguments = way.ops[0].arguments;
        const std::int64_t start = arguments.find("start") ? arguments.at("start").asInteger() : 0;
        const TensorPtr whole = teacher().weights().findTensor(way.from[0]);
        const std::int64_t rows = whole->shape()[resolveAxis(
            arguments.find("dim") ? arguments.at("dim").asInteger() : 0, whole->rank())];
        const bool skipsUnused =
            start > 0 && start <= mostUnused && (rows - start) * (whole->count() / rows) == own->count();
        const bool skipsLost = std::ranges::any_of(teacher().layers.singles, [&](const Layer &layer) {
            return layer.main().keys == way.from && losesOutputs(layer, teacher().flow);
        });
        return !skipsUnused && !skipsLost &&
               std::ranges::count_if(ways, [&](const auto &entry) {
                   return std::ranges::count(entry.second.way.from, way.from[0]) > 0;
               }) <= 1;
    }

    /// The twin's ways hold for the student, but for the tables whose size follows the input's.
    MatchResult rulesForResized(JudgedWays ways)
    {
        const Models real(teacher().program, m_request.student, m_request.gpu, m_context);
        const Rooted &target = real.student.weights();
        matching::Findings findings;
        match(real.teacher.weights(), target, m_request.matching, m_context, &findings);
        const WayMaker maker{real};
        const Guesses guesses(findings.links, maker);
        std::erase_if(ways, [&](const auto &entry) { return !target.findTensor(entry.first); });
        for (auto &[key, how] : ways) {
            if (how.way.kind != Way::Kind::Link ||
                target.findTensor(key)->shape() == student().weights().findTensor(key)->shape())
                continue;
            const Way *guess = guesses.find(key);
            m_report.proved -= how.evidence.kind == Evidence::Kind::Run ? 1 : 0;
            if (how.doubts.empty())
                m_report.unproved.push_back(key);
            how = {guess && guess->from == how.way.from ? *guess : how.way.then({{"resize_pos_embed"}}),
                   {},
                   {{Doubt::Kind::Unproved, "it has another size, which no run can prove"}}};
        }
        return rulesFor(ways, maker, target, findings);
    }

    /// The outputs agree without what is left out.
    void settleDrops(const Proof &proof)
    {
        if (!proof.holds() || proof.paired.empty())
            return;
        for (const std::string &key : m_report.found.unused) {
            if (teacher().uses.contains(key) && !proof.teachersInUse.contains(key))
                m_report.onlyForOtherOutputs.push_back(key);
            // No input has reached it, so nothing says that the student can do without.
            if (proof.teachersInUse.contains(key) && !proof.teachersReached.contains(key))
                return;
        }
        for (Suggestion &suggestion : m_report.found.suggestions) {
            if (suggestion.rule.kind != Rule::Kind::Drop || suggestion.isSure())
                continue;
            suggestion.doubts.clear();
            suggestion.rule.doubt.clear();
            suggestion.reason = "the outputs that both models have agree without these";
            suggestion.rule.comment = "The outputs that both models have agree without these.";
        }
    }

    const ProofRequest &m_request;
    const Alignment *m_searching = nullptr;
    const Context m_context;
    Deadline m_deadline;
    Models m_models;
    matching::Findings m_findings;
    std::unique_ptr<Round> m_round;
    std::vector<Anchor> m_anchors;
    ProofReport m_report;
};

} // namespace

ProofReport prove(const ProofRequest &request, const Context &context)
{
    const Deadline deadline = deadlineAfter(request.timeLimit);
    ProofReport report = Prover(request, request.teacher, deadline, context).run();
    const Checkpoint &source = *request.teacher.weights.checkpoint();
    if (report.failure.empty() || std::ranges::count(modelOf(source).composites,
                                                     Composite::Kind::Reparametrised, &Composite::kind) == 0)
        return report;
    // The student may have the same parts, under names that do not say so.
    Program inParts = request.teacher;
    inParts.weights = Rooted(std::make_shared<Checkpoint>(source.contents(), source.path()),
                             {request.teacher.weights.root()});
    ProofReport second = Prover(request, inParts, deadline, context).run();
    return second.failure.empty() ? std::move(second) : std::move(report);
}

} // namespace tensorgraft
