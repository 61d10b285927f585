#include "core/prove/prove.h"

#include "core/checkpoint/buffers.h"
#include "core/match/names/numbered_key.h"
#include "core/prove/links.h"
#include "core/prove/proof.h"

#include "core/model/model.h"
#include <fmt/core.h>

namespace tensorgraft {
namespace {

using namespace proving;
using End = SearchResult::End;

/// One search, for one set of the teacher's weights.
struct Round {
    Round(const Models &models, Replacements varied, const matching::TensorLinks &links, Deadline deadline)
        : maker{models, std::move(varied)}, guesses(links, maker), alignment(maker),
          result(search(alignment, guesses, {deadline}))
    {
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
        : m_request(request), m_context(context), m_deadline(deadline),
          m_models(seen, request.twin ? *request.twin : request.student, request.gpu, context)
    {
        m_models.seed = request.seed;
    }

    ProofReport run()
    {
        match(teacher().weights(), student().weights(), m_request.matching, m_context, &m_findings);
        searchWhileItHelps();
        const SearchResult &result = m_round->result;
        m_anchors = result.end == End::NoSource ? anchorsOf(m_round->alignment) : std::vector<Anchor>();

        JudgedWays ways = draftWays();
        const Proof proof = proved(ways);
        judge(ways, proof);
        m_report.failure = proof.failure;
        m_report.pairedOutputs = proof.paired;
        m_report.outputsOnlyInTeacher = proof.onlyTeacher;
        m_report.outputsOnlyInStudent = proof.onlyStudent;
        m_report.inputs = proof.inputs;
        m_report.error = proof.error;
        m_report.errorOfOwnCode = proof.errorOfOwnCode;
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

    void searchWhileItHelps()
    {
        constexpr int mostRounds = 5;
        Replacements varied = variedConstants(teacher(), m_context);
        for (int number = 1;; ++number) {
            auto round = std::make_unique<Round>(m_models, std::move(varied), m_findings.links, m_deadline);
            m_report.trials += round->result.trials;
            const bool isLast = round->result.end != End::Stuck || round->maker.varied.empty();
            const bool gains = !m_round || round->alignment.ways().size() > m_round->alignment.ways().size();
            varied = isLast || !gains || number + 1 == mostRounds ? Replacements() : lessVaried(*round);
            if (gains || round->result.end == End::Complete)
                m_round = std::move(round);
            if (isLast)
                return;
        }
    }

    /// What the search chose, and for the rest what the matcher did.
    JudgedWays draftWays()
    {
        const Guesses &guesses = m_round->guesses;
        JudgedWays ways;
        for (const auto &[key, way] : m_round->alignment.ways())
            ways[key] = {way};
        for (const Item *item : student().weights().items()) {
            const std::string key(student().weights().keyOf(*item));
            if (!item->isTensor() || ways.contains(key) || student().firstTiedTo(key) != key)
                continue;
            const LinkMethodPtr method = guesses.methodOf(key);
            if (method)
                ways[key] = {*guesses.find(key), method->evidence, method->doubts};
            if (!student().uses.contains(key))
                addUnread(ways, key, *item->tensor());
        }
        return ways;
    }

    bool isRead(const Side &side, const std::string &key) const
    {
        const std::vector<std::string> stored = side.view.storedKeys({key});
        return side.uses.contains(side.firstTiedTo(key)) ||
               std::ranges::any_of(side.flow.graph.stored, [&](const compute::Graph::Stored &one) {
                   return !side.flow.users[one.value].empty() && std::ranges::count(stored, one.key) > 0;
               });
    }

    /// A buffer that the student makes itself stays. A token that nothing reads blocks nothing, but a whole
    /// layer may serve other inputs, and so needs a link that is sure if the source has such layers too.
    void addUnread(JudgedWays &ways, const std::string &key, const Tensor &tensor)
    {
        const JudgedWay own{tensor.hasData() ? Way{Way::Kind::Keep} : Way{Way::Kind::Fill}};
        if (isRead(student(), key)) {
            if (tensor.hasData())
                ways[key] = own;
            return;
        }
        const bool isWeight =
            isFloating(tensor.dtype()) && tensor.count() > 0 && !isDerivedBuffer(key, tensor);
        if (isWeight)
            m_report.unreadInTarget.push_back(key);
        const auto isLayer = [](const Tensor &one) {
            return std::ranges::count_if(one.shape(), [](std::int64_t size) { return size > 1; }) > 1 &&
                   isFloating(one.dtype());
        };
        const auto isUnreadSource = [&](const std::string &from) { return !isRead(teacher(), from); };
        const auto link = ways.find(key);
        if (link != ways.end() && !link->second.doubts.empty() &&
            !std::ranges::all_of(link->second.way.from, isUnreadSource))
            ways.erase(link);
        if (isWeight && isLayer(tensor) &&
            std::ranges::any_of(teacher().weights().items(), [&](const Item *item) {
                const std::string from(teacher().weights().keyOf(*item));
                return item->isTensor() && isLayer(*item->tensor()) &&
                       !isDerivedBuffer(from, *item->tensor()) && isUnreadSource(from);
            }))
            return;
        JudgedWay &chosen = ways.try_emplace(key, own).first->second;
        chosen.doubts.clear();
        if (chosen.way.kind == Way::Kind::Fill && !(isWeight && isLayer(tensor)))
            chosen.way.ops = {step("fill", {{"value", 0}})};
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
        const std::set<std::string> shown = proof.holds() ? proof.reached : settledKeys();
        for (const Item *item : student().weights().items()) {
            const std::string key(student().weights().keyOf(*item));
            if (!student().uses.contains(key))
                continue;
            const auto found = ways.find(key);
            const bool isResized =
                found != ways.end() && (found->second.way.isResized || isCutShort(found->second.way, key));
            if (found != ways.end() && shown.contains(key) && !isResized) {
                found->second = {found->second.way, {Evidence::Kind::Run}};
                ++m_report.proved;
                continue;
            }
            m_report.unproved.push_back(key);
            if (found != ways.end())
                found->second.doubts.push_back(
                    {Doubt::Kind::Unproved,
                     isResized       ? "it has another size, which no run can prove"
                     : proof.holds() ? "no input reached it on the way to an output that both models have"
                                     : "the models disagree here or before"});
        }
    }

    /// Whether it is the start of a longer table, the rest of which no weight gets.
    bool isCutShort(const Way &way, const std::string &key) const
    {
        if (way.from.size() != 1 || way.ops.empty() || way.ops[0].name != "slice" ||
            student().weights().findTensor(key)->rank() < 2)
            return false;
        const Value *start = way.ops[0].arguments.find("start");
        return (!start || *start == Value(0)) &&
               std::ranges::count_if(m_round->alignment.ways(),
                                     [&](const auto &entry) { return entry.second.from == way.from; }) <= 1;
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
        for (const Item *item : teacher().weights().items()) {
            const std::string key(teacher().weights().keyOf(*item));
            if (item->isTensor() && isFloating(item->tensor()->dtype()) && !isRead(teacher(), key) &&
                !isDerivedBuffer(key, *item->tensor()))
                m_report.unreadInSource.push_back(key);
        }
        if (!proof.holds() || proof.paired.empty())
            return;
        std::ranges::copy_if(m_report.found.unused, std::back_inserter(m_report.onlyForOtherOutputs),
                             [&](const std::string &key) {
                                 return teacher().uses.contains(key) && !proof.teachersInUse.contains(key);
                             });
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
    const Context &m_context;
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
