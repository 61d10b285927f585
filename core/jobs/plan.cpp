#include "core/jobs/plan.h"

#include "core/base/diagnostic_report.h"
#include "core/jobs/policy.h"

namespace tensorgraft::jobs {

Value PlanResult::json() const
{
    Value report;
    addDiagnostics(report, diagnostics);
    return report;
}

PlanResult run(PlanRequest request, const Context &context)
{
    Log log(Policy(request), context, Log::OnProblem::Continue);
    Plan plan = makePlan(request, log.context());
    const Diagnostics findings = findingsFor(plan);
    plan.diagnostics.insert(plan.diagnostics.begin(), findings.begin(), findings.end());
    log.add(plan.diagnostics);
    return {{log.diagnostics(), request.recipe.path}, std::move(request), std::move(plan)};
}

} // namespace tensorgraft::jobs
