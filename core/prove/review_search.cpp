#include "core/prove/review_search.h"

#include "core/prove/plan_links.h"
#include "core/prove/planned_values.h"
#include "core/prove/repair/search.h"

namespace tensorgraft::proving {
namespace {

using Kind = LinkVerdict::Kind;

/// Tells which of the recipe's links the running search has kept so far.
class Narrator {
public:
    Narrator(const ReviewRequest &request, const Context &context) : m_request(request), m_context(context) {}

    void operator()(const Alignment &alignment)
    {
        constexpr std::chrono::milliseconds pause(100);
        if (alignment.ways().empty() || std::chrono::steady_clock::now() < m_next)
            return;
        LinkVerdicts verdicts;
        for (const auto &[key, way] : alignment.ways()) {
            if (const TensorPtr own = valuesOf(m_request.plan.find(key)))
                verdicts[key] = isKept(key, way, own, alignment.maker())
                                    ? LinkVerdict{Kind::Agreeing}
                                    : LinkVerdict{Kind::Doubtful, "the search is trying other values for it"};
        }
        m_request.onVerdicts(std::move(verdicts));
        m_next = std::chrono::steady_clock::now() + pause;
    }

private:
    bool isKept(const std::string &key, const Way &way, const TensorPtr &own, const WayMaker &maker)
    {
        const auto [known, isNew] = m_isKept.try_emplace(key + '\n' + way.signature());
        if (isNew)
            known->second =
                haveSameValues(own, WayMaker{maker.models}.make(key, way), Extent::Ends, m_context);
        return known->second;
    }

    const ReviewRequest &m_request;
    const Context &m_context;
    std::chrono::steady_clock::time_point m_next;
    std::unordered_map<std::string, bool> m_isKept;
};

} // namespace

ProofReport searchFromPlan(const ReviewRequest &request, const Context &context)
{
    ProofRequest proof = request.proof;
    const Deadline deadline = deadlineAfter(proof.timeLimit);
    bool startsElsewhere = false;
    proof.amendStart = [&](const Models &models, matching::Findings &findings) {
        startsElsewhere = startFromPlan(request.files.recipe, request.plan, models, findings.links);
    };
    if (request.onVerdicts)
        proof.onStep = Narrator(request, context);
    ProofReport report = prove(proof, context);
    proof.timeLimit = deadline - std::chrono::steady_clock::now();
    if (report.failure.empty() || !startsElsewhere || proof.timeLimit.count() <= 0)
        return report;
    // A wrong link can lead the search astray.
    proof.amendStart = {};
    ProofReport afresh = prove(proof, context);
    return afresh.failure.empty() || afresh.proved > report.proved ? std::move(afresh) : std::move(report);
}

} // namespace tensorgraft::proving
