#include "core/prove/review.h"

#include "core/base/text.h"
#include "core/prove/idle.h"
#include "core/prove/plan_links.h"
#include "core/prove/planned_values.h"
#include "core/prove/proof.h"
#include "core/prove/review_layers.h"
#include "core/prove/review_search.h"

#include <algorithm>

namespace tensorgraft {
namespace {

using namespace proving;
using Kind = LinkVerdict::Kind;
using Stored = compute::Graph::Stored;

class Reviewer {
public:
    Reviewer(const ReviewRequest &request, const Context &context)
        : m_request(request), m_plan(request.plan), m_context(context),
          m_models(request.proof.teacher, request.proof.twin ? *request.proof.twin : request.proof.student,
                   request.proof.gpu, context),
          m_review{searchFromPlan(request, context)}, m_found(planFound())
    {
        m_models.seed = request.proof.seed;
    }

    Review run()
    {
        compareReadTensors();
        const bool differs = std::ranges::any_of(m_read, [](const Read &one) { return !one.isSame; });
        if (differs || !holds())
            checkAsItStands();
        std::ranges::for_each(m_read, [&](const Read &one) { judge(one); });
        judgeUnread();
        for (const auto &[key, verdict] : m_review.links) {
            const PlannedTensor *found = m_found.find(key);
            if (holds() && verdict.kind == Kind::Guessed && found &&
                (found->rule < 0 || m_review.found.rules[found->rule].doubt.empty()) &&
                areSame(m_plan.find(key), found, m_review.found))
                m_review.undoubted.insert(key);
        }
        for (const std::string &key : m_plan.missing) {
            if (valuesOf(m_found.find(key)) && (holds() || m_borneOut.contains(key)))
                m_review.lacking.push_back(key);
        }
        if (m_proof)
            restateReport();
        else if (holds())
            reportDoubtfulLinks();
        measure();
        return std::move(m_review);
    }

private:
    /// A tensor of the target that the graph reads.
    struct Read {
        const Stored &stored;
        /// Empty for a buffer that is no weight.
        std::string weight;
        const PlannedTensor *own;
        const PlannedTensor *found;
        bool isSame;
    };

    const Side &student() const { return m_models.student; }
    bool holds() const { return m_review.foundMapping(); }

    Plan planFound()
    {
        PlanRequest files = m_request.files;
        m_review.found =
            parseRecipe(formatMatch(m_review.report.found, m_plan.source, *m_plan.target, m_context));
        files.recipe = m_review.found;
        files.params.clear();
        files.sourceRoot = m_plan.source.root();
        files.targetRoot = m_plan.target->root();
        return makePlan(files, {m_context.stop});
    }

    bool areSame(const PlannedTensor *own, const PlannedTensor *other, const Recipe &othersRecipe) const
    {
        return valuesOf(own) && valuesOf(other) &&
               (makingOf(*own, m_request.files.recipe) == makingOf(*other, othersRecipe) ||
                haveSameValues(valuesOf(own), valuesOf(other), Extent::Whole, m_context));
    }

    void compareReadTensors()
    {
        const std::set<std::string> unproved(m_review.report.unproved.begin(),
                                             m_review.report.unproved.end());
        m_idle = idleWeightsOf(student(), {});
        m_idle.insert(m_review.report.unreadInTarget.begin(), m_review.report.unreadInTarget.end());
        const Dataflow &flow = student().flow;
        for (std::size_t i = 0; i < flow.graph.stored.size(); ++i) {
            const Stored &stored = flow.graph.stored[i];
            const std::string &weight = flow.weightKeys[i];
            const PlannedTensor *own = m_plan.find(stored.key);
            const PlannedTensor *found = m_found.find(stored.key);
            if (stored.kind == Stored::Kind::Constant || flow.users[stored.value].empty() ||
                (weight.empty() && !own && !found))
                continue;
            m_read.push_back({stored, weight, own, found, areSame(own, found, m_review.found)});
            if (valuesOf(found) && (weight.empty() ? holds() : !unproved.contains(weight)))
                m_borneOut.insert(stored.key);
        }
    }

    /// Null unless it fits the graph. A twin takes a resized table as the source has it.
    TensorPtr forGraph(const Read &read, const PlannedTensor *planned) const
    {
        const Shape &shape = student().flow.shapeOf(read.stored.value);
        TensorPtr tensor = valuesOf(planned);
        if (tensor && tensor->shape() != shape && m_request.proof.twin && planned->sources.size() == 1)
            tensor = m_plan.source.findTensor(planned->sources[0]);
        return tensor && tensor->shape() == shape ? tensor : nullptr;
    }

    /// Several mappings can give one function, and the search does not find all that people can write.
    void checkAsItStands()
    {
        if (m_request.proof.twin)
            return;
        Claim claim{.teachersCode = *m_review.report.teachersCode};
        for (const Read &read : m_read) {
            if (const TensorPtr tensor = forGraph(read, read.own))
                claim.studentsWeights.tensors[read.stored.value] = tensor;
            else if (!read.weight.empty() || read.own)
                return;
        }
        Proof proof;
        if (!canRun([&] { proof = check(m_models, claim, deadlineAfter(m_request.proof.timeLimit)); }))
            return;
        // Outputs that are paired by their values would let two like heads change places.
        const bool isUncrossed =
            proof.paired.size() == 1 ||
            std::ranges::all_of(proof.paired, [](const auto &pair) { return pair.first == pair.second; });
        if (proof.holds() && isUncrossed)
            m_proof = std::move(proof);
    }

    /// By the run of the recipe as it stands.
    bool isAcquitted(const Read &read) const
    {
        if (!m_proof || !m_proof->reached.contains(read.weight) || m_idle.contains(read.weight))
            return false;
        const PlannedTensor &own = *read.own;
        if (own.sources.empty())
            return !isReadInPart(student(), read.weight);
        return own.rule < 0 ? own.origin == PlannedTensor::Origin::Copied
                            : runsCanShow(m_request.files.recipe.rules[own.rule].ops, student(), read.weight);
    }

    std::string doubtAbout(const Read &read) const
    {
        const bool hasRule = read.found && read.found->rule >= 0;
        const std::string doubt = hasRule ? m_review.found.rules[read.found->rule].doubt : "";
        return doubt.empty() || !holds() ? "no run has borne it out" : doubt;
    }

    std::string cureFor(const Read &read) const
    {
        std::vector<std::string> needed;
        if (read.own->sources == read.found->sources && read.found->rule >= 0) {
            for (const OpStep &op : m_review.found.rules[read.found->rule].ops) {
                // The search cuts with slices where people write a split.
                if (op.name != "slice" && read.own->expression.find("| " + op.name) == std::string::npos)
                    needed.push_back(op.name);
            }
        }
        return needed.empty() ? "the models agree when it is " + read.found->expression
                              : "the models agree when it passes through " + joinText(needed, " and ");
    }

    LinkVerdict verdictOn(const Read &read) const
    {
        const bool isBorneOut = m_borneOut.contains(read.stored.key);
        if (read.weight.empty() && (read.isSame || m_proof || !isBorneOut))
            return {Kind::Guessed, "it is no weight, so a proof does not cover it"};
        if (m_idle.contains(read.weight) && isBorneOut)
            return read.isSame
                       ? LinkVerdict{Kind::Guessed, "no run can show it, but like layers are linked so"}
                       : LinkVerdict{Kind::Doubtful,
                                     "no run can show it, and like layers are linked otherwise"};
        if (read.isSame && holds())
            return isBorneOut ? LinkVerdict{Kind::Proved} : LinkVerdict{Kind::Doubtful, doubtAbout(read)};
        if (isAcquitted(read))
            return {Kind::Proved};
        if (!read.isSame && isBorneOut && (holds() || !m_proof))
            return {Kind::Refuted, cureFor(read)};
        if (holds() || m_proof)
            return {Kind::Doubtful, doubtAbout(read)};
        if (std::ranges::count(suspectsOfSearch(), read.stored.key) > 0)
            return {Kind::Doubtful, "the models diverge here, and the search has found nothing that fits"};
        return {Kind::Guessed, isBorneOut ? "the search has passed it, but failed further on"
                                          : "the search has not come this far"};
    }

    std::vector<std::string> suspectsOfSearch() const
    {
        const Divergences &all = m_review.report.divergences;
        return holds() || m_proof || all.empty() ? std::vector<std::string>() : all.back().suspects;
    }

    void record(const std::string &key, const LinkVerdict &verdict)
    {
        if (m_review.links.emplace(key, verdict).second && verdict.kind == Kind::Refuted)
            m_review.refuted.push_back(key);
    }

    void judge(const Read &read)
    {
        if (read.own)
            record(read.stored.key, verdictOn(read));
    }

    /// A tied key goes with the one that the graph reads.
    void judgeUnread()
    {
        std::unordered_map<std::string_view, const Read *> byWeight;
        for (const Read &read : m_read) {
            if (read.own && read.weight == read.stored.key)
                byWeight[read.weight] = &read;
            else if (read.own && !read.weight.empty() && !student().view.foldedAt(read.weight))
                byWeight.emplace(read.weight, &read);
        }
        for (const PlannedTensor &planned : m_plan.tensors) {
            if (m_review.links.contains(planned.key))
                continue;
            const auto tied = student().weights().findTensor(planned.key)
                                  ? byWeight.find(student().firstTiedTo(planned.key))
                                  : byWeight.end();
            if (tied == byWeight.end()) {
                record(planned.key, {Kind::Guessed, "the target's graph never reads it"});
                continue;
            }
            const Read &read = *tied->second;
            const LinkVerdict verdict = m_review.links.at(read.stored.key);
            record(planned.key, areSame(&planned, read.own, m_request.files.recipe) ? verdict
                                : verdict.kind == Kind::Proved
                                    ? LinkVerdict{Kind::Refuted, "the target ties it to " + read.stored.key}
                                    : LinkVerdict{Kind::Doubtful, "it differs from " + read.stored.key});
        }
    }

    /// The report is of what was found, and must not call a recipe proved whose links are in doubt.
    void reportDoubtfulLinks()
    {
        ProofReport &report = m_review.report;
        std::set<std::string> unproved(report.unproved.begin(), report.unproved.end());
        for (const Read &read : m_read) {
            if (read.own && !read.weight.empty() &&
                m_review.links.at(read.stored.key).kind == Kind::Doubtful &&
                unproved.insert(read.weight).second)
                report.unproved.push_back(read.weight);
        }
        report.proved = std::min(report.proved, std::ssize(student().uses) - std::ssize(unproved));
    }

    /// The recipe has passed a proof of its own.
    void restateReport()
    {
        ProofReport &report = m_review.report;
        std::set<std::string> unproved;
        std::set<std::string> unshown;
        for (const Read &read : m_read) {
            if (!read.weight.empty() && m_review.links.at(read.stored.key).kind == Kind::Doubtful)
                unproved.insert(read.weight);
            if (unproved.contains(read.weight) || m_idle.contains(read.weight))
                unshown.insert(read.weight);
        }
        report.failure.clear();
        report.unproved.assign(unproved.begin(), unproved.end());
        report.proved = std::ssize(student().uses) - std::ssize(unshown);
        report.pairedOutputs = m_proof->paired;
        report.outputsOnlyInTeacher = m_proof->onlyTeacher;
        report.outputsOnlyInStudent = m_proof->onlyStudent;
        report.inputs = m_proof->inputs;
        report.error = m_proof->error;
        report.errorOfOwnCode = m_proof->errorOfOwnCode;
        std::erase_if(report.divergences,
                      [](const Divergence &one) { return one.cause != Divergence::Cause::Code; });
    }

    void measure()
    {
        std::vector<ReviewedTensor> tensors;
        tensors.reserve(m_read.size());
        for (const Read &read : m_read)
            tensors.push_back(
                {read.stored.key, read.stored.value, forGraph(read, read.own), forGraph(read, read.found)});
        // Where the mapping is known, a layer that has no partner differs by design, as a folded one does.
        const auto sourceOf = [&](const std::string &key) {
            const PlannedTensor *own = holds() || m_borneOut.contains(key) ? nullptr : m_plan.find(key);
            return own && own->sources.size() == 1 ? own->sources[0] : std::string();
        };
        measureLayers(m_review, m_models, tensors, sourceOf,
                      m_review.refuted.empty() ? suspectsOfSearch() : m_review.refuted);
    }

    const ReviewRequest &m_request;
    const Plan &m_plan;
    const Context &m_context;
    Models m_models;
    Review m_review;
    Plan m_found;
    std::vector<Read> m_read;
    /// The keys whose values in `m_found` the search has confirmed.
    std::set<std::string> m_borneOut;
    /// The weights that could be wrong without any run showing it.
    std::set<std::string> m_idle;
    /// Of the recipe as it stands, if one was made and holds.
    std::optional<Proof> m_proof;
};

} // namespace

const double Review::tolerance = proofTolerance;

Review review(const ReviewRequest &request, const Context &context)
{
    return Reviewer(request, context).run();
}

} // namespace tensorgraft
