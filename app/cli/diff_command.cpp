#include "app/cli/plan_options.h"
#include "app/cli/terminal.h"
#include "core/base/text.h"
#include "core/compute/compute.h"
#include "core/diff/report.h"

#include <fmt/core.h>

#include <cmath>

namespace tensorgraft::cli {
namespace {

using Table = std::vector<std::vector<std::string>>;

struct Comparison {
    Rooted a;
    Rooted b;
    TensorPairs pairs;
    Diagnostics diagnostics;
    std::vector<TensorDiff> diffs;
    std::vector<ValueChange> values;
    DiffSummary summary;

    bool agrees() const { return summary.disagreeing() == 0 && !hasProblems(diagnostics); }
};

double toleranceOption(const Arguments &arguments, std::string_view name)
{
    const double value = arguments.number(name, 0);
    if (value < 0 || std::isinf(value))
        throw Error(fmt::format("{} takes a finite number that is not negative", name));
    return value;
}

std::vector<std::string> wantedRoots(const std::string &root)
{
    return root.empty() ? std::vector<std::string>() : std::vector{root};
}

Comparison pairUpByName(const PlanRequest &request)
{
    const Rooted a(request.sources.front().checkpoint, wantedRoots(request.sourceRoot));
    std::vector<std::string> rootsOfB = wantedRoots(request.targetRoot);
    if (rootsOfB.empty() && !request.sourceRoot.empty())
        rootsOfB = {request.sourceRoot, detectRoot(*request.target).root};
    const Rooted b(request.target, rootsOfB);
    return {a, b, pairByName(a, b)};
}

Comparison pairUpByPlan(const PlanRequest &request)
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

Value reportOfAll(const Comparison &comparison)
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

std::vector<std::string> rowOf(const std::string &key, std::string_view status,
                               const std::optional<Difference> &difference)
{
    if (!difference)
        return {key, std::string(status), "", "", ""};
    return {key, std::string(status), fmt::format("{:.3g}", difference->maxAbs()),
            fmt::format("{:.3g}", difference->relativeL2()), fmt::format("{:.6f}", difference->cosine())};
}

void printSection(std::vector<std::string> heading, Table rows)
{
    if (rows.empty())
        return;
    rows.insert(rows.begin(), std::move(heading));
    printLine("");
    printTable(rows);
}

Table mendRows(const Comparison &comparison)
{
    constexpr std::size_t longestOps = 160;
    Table rows;
    for (std::size_t i = 0; i < comparison.pairs.size(); ++i) {
        const auto mend = mendFor(comparison.pairs, i, comparison.diffs[i]);
        if (!mend || mend->key != comparison.pairs[i].key)
            continue;
        std::vector<std::string> steps = opTexts(mend->ops);
        if (mend->targetKey != mend->key)
            steps.insert(steps.begin(), "to: " + mend->targetKey);
        const std::string text = joinText(steps, "; ");
        rows.push_back({mend->key, text.size() > longestOps
                                       ? text.substr(0, longestOps) + "... (whole with --json)"
                                       : text});
    }
    return rows;
}

void printComparison(const Comparison &comparison, bool listsAll)
{
    for (const auto &[name, side] : {std::pair{"A", &comparison.a}, {"B", &comparison.b}})
        printLine(fmt::format("{}: {}, root {}", name, side->checkpoint()->path(), describeRoot(*side)));

    Table tensors;
    for (std::size_t i = 0; i < comparison.pairs.size(); ++i) {
        const TensorDiff &diff = comparison.diffs[i];
        const std::string remark = remarkOn(comparison.pairs[i], diff);
        if (listsAll || !diff.agrees() || !remark.empty())
            tensors.emplace_back(rowOf(comparison.pairs[i].key, statusName(diff.status), diff.difference))
                .push_back(remark);
    }
    printSection({"tensor", "status", "max abs", "rel L2", "cosine"}, tensors);

    Table groups;
    for (const auto &[key, summary] : groupSummaries(comparison.pairs, comparison.diffs)) {
        if (summary.total() > 1 && (listsAll || summary.disagreeing() > 0))
            groups.push_back(rowOf(key, summary.describe(), summary.difference));
    }
    printSection({"group", "tensors", "max abs", "rel L2", "cosine"}, groups);
    printSection({"to mend", "add to its rule"}, mendRows(comparison));

    Table values;
    for (const ValueChange &change : comparison.values) {
        if (listsAll || (change.a && change.b))
            values.push_back(
                {change.key, change.a ? describe(*change.a) : "-", change.b ? describe(*change.b) : "-"});
    }
    printSection({"value", "A", "B"}, values);

    const std::int64_t unlisted = std::ssize(comparison.values) - std::ssize(values);
    printLine("");
    printLine(comparison.summary.describe() +
              (unlisted > 0 ? "; " + counted(unlisted, "plain value") + " in one file only" : ""));
}

Status diff(const Arguments &arguments, const Context &context)
{
    const Tolerance tolerance{toleranceOption(arguments, "--atol"), toleranceOption(arguments, "--rtol")};
    const PlanRequest request =
        planRequestFrom(arguments, {arguments.text("A")}, arguments.text("B"), context);
    if (!request.target)
        throw Error("B is an empty path");
    const bool needsPlan = arguments.has("--recipe") || !request.sources.front().prefix.empty();
    Comparison comparison = needsPlan ? pairUpByPlan(request) : pairUpByName(request);
    noteTensorsOutside(comparison.a, comparison.diagnostics);
    noteTensorsOutside(comparison.b, comparison.diagnostics);
    {
        ProgressBar bar("comparing");
        Context reading = context;
        reading.device = arguments.text("--device", "auto");
        compute::useOnly(reading.device);
        reading.onProgress = [&](std::int64_t done, std::int64_t total) { bar.update(done, total); };
        comparison.diffs = diffTensors(comparison.pairs, tolerance, reading);
    }
    for (const TensorDiff &diff : comparison.diffs)
        comparison.summary.add(diff);
    comparison.values = changedValues(comparison.a, comparison.b);

    if (arguments.json()) {
        printJson(reportOfAll(comparison));
    } else {
        printComparison(comparison, arguments.has("--all"));
        printDiagnostics(comparison.diagnostics, request.recipe.path);
    }
    return comparison.agrees() ? Status::Yes : Status::No;
}

} // namespace

Command diffCommand()
{
    return {
        "diff", "Compare two checkpoints, and explain how they differ",
        withPlanParameters(
            {{"A", "", "A checkpoint; with --recipe, the source", Parameter::Count::Required},
             {"B", "", "The one to compare it with; with --recipe, the target", Parameter::Count::Required},
             {"--atol", "X", "Elements are close when |a - b| <= atol + rtol |b|; 0 by default"},
             {"--rtol", "X", "Likewise"},
             {"--all", "", "List what agrees too"},
             {"--device", "D", "Where the recipe computes: auto, cpu, cuda or cuda:N"}}),
        diff};
}

} // namespace tensorgraft::cli
