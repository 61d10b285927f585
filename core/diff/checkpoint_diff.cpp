#include "core/diff/checkpoint_diff.h"

#include "core/base/diagnostic_report.h"
#include "core/base/text.h"
#include "core/diff/report.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

CheckpointDiff pairUpByName(const PlanRequest &request)
{
    const Rooted a(request.sources.front().checkpoint, wantedRoots(request.sourceRoot));
    std::vector<std::string> rootsOfB = wantedRoots(request.targetRoot);
    if (rootsOfB.empty() && !request.sourceRoot.empty())
        rootsOfB = {request.sourceRoot, detectRoot(*request.target).root};
    const Rooted b(request.target, rootsOfB);
    return {a, b, pairByName(a, b)};
}

CheckpointDiff pairUpByPlan(const PlanRequest &request)
{
    const Plan plan = makePlan(request);
    return {plan.source, *plan.target, pairByPlan(request, plan), diagnosticsBesidePairs(plan)};
}

void noteTensorsOutside(const Rooted &side, Diagnostics &diagnostics)
{
    const std::int64_t outside = std::ranges::count_if(side.checkpoint()->items(), [&](const Item &item) {
        return item.isTensor() && !side.contains(item);
    });
    if (outside > 0) {
        diagnostics.push_back(
            {Diagnostic::Severity::Note, "outside_root",
             fmt::format("{} has {} outside its root '{}'; --root / compares those too",
                         side.checkpoint()->path(), counted(outside, "tensor"), side.root())});
    }
}

Value sideReport(const Rooted &side)
{
    return Value::Map{{"path", side.checkpoint()->path()},
                      {"format", side.checkpoint()->contents().format},
                      {"root", side.root()}};
}

} // namespace

CheckpointDiff diffCheckpoints(const PlanRequest &request, const Tolerance &tolerance, const Context &context)
{
    const bool needsPlan = !request.recipe.text.empty() || !request.sources.front().prefix.empty();
    CheckpointDiff comparison = needsPlan ? pairUpByPlan(request) : pairUpByName(request);
    noteTensorsOutside(comparison.a, comparison.diagnostics);
    noteTensorsOutside(comparison.b, comparison.diagnostics);
    comparison.diffs = diffTensors(comparison.pairs, tolerance, context);
    for (const TensorDiff &diff : comparison.diffs)
        comparison.summary.add(diff);
    comparison.values = changedValues(comparison.a, comparison.b);
    return comparison;
}

Value reportOf(const CheckpointDiff &comparison)
{
    Value::List tensors;
    for (std::size_t i = 0; i < comparison.pairs.size(); ++i)
        tensors.push_back(reportOf(comparison.pairs[i], comparison.diffs[i]));
    Value::List groups;
    for (const auto &[key, summary] : groupSummaries(comparison.pairs, comparison.diffs)) {
        Value::Map fields = reportOf(summary).asMap();
        fields.insert(fields.begin(), {"key", key});
        groups.emplace_back(std::move(fields));
    }
    Value::List values;
    for (const ValueChange &change : comparison.values)
        values.push_back(reportOf(change));

    Value report = Value::Map{{"agree", comparison.agrees()},
                              {"a", sideReport(comparison.a)},
                              {"b", sideReport(comparison.b)},
                              {"summary", reportOf(comparison.summary)}};
    report.set("tensors", std::move(tensors));
    report.set("groups", std::move(groups));
    report.set("values", std::move(values));
    addDiagnostics(report, comparison.diagnostics);
    return report;
}

} // namespace tensorgraft
