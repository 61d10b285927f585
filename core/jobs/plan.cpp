#include "core/jobs/plan.h"

#include "core/base/diagnostic_report.h"
#include "core/jobs/merge.h"
#include "core/jobs/policy.h"
#include "core/merge/recorded_merge.h"
#include "core/storage/hub_scope.h"

namespace tensorgraft::jobs {

Value PlanResult::json() const
{
    Value report;
    addDiagnostics(report, diagnostics);
    return report;
}

PlanResult run(PlanRequest request, const Context &context)
{
    merging::MergeWriter writer;
    return run(std::move(request), writer, context);
}

PlanResult run(PlanRequest request, merging::MergeWriter &writer, const Context &context)
{
    Log log(Policy(request), context);
    // All of it goes into the plan, from which a conversion judges it again.
    Diagnostics found;
    Context planning = context;
    planning.onDiagnostic = [&](const Diagnostic &told) { found.push_back(told); };
    const HubScope scope(context.stop);
    std::optional<merging::RecordedMerge> merge = merging::checkRecordedMerge(request, writer);
    Plan plan = makePlan(request, planning);
    std::ranges::move(findingsFor(plan), std::back_inserter(found));
    plan.diagnostics.insert(plan.diagnostics.begin(), found.begin(), found.end());
    if (merge)
        merging::addFindings(plan.diagnostics, merge->found);
    log.add(plan.diagnostics);
    Result judged{log.diagnostics(), request.recipe.path};
    return {std::move(judged), std::move(request), std::move(plan),
            merge ? std::make_shared<merging::RecordedMerge>(std::move(*merge)) : nullptr};
}

} // namespace tensorgraft::jobs
