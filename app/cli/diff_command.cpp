#include "app/cli/command.h"
#include "app/cli/plan_options.h"
#include "core/base/text.h"
#include "core/diff/report.h"
#include "core/jobs/device.h"
#include "core/jobs/diff.h"

#include <fmt/core.h>

namespace tensorgraft::cli {
namespace {

using Table = std::vector<std::vector<std::string>>;

std::vector<std::string> rowOf(const std::string &key, std::string_view status,
                               const std::optional<Difference> &difference)
{
    if (!difference)
        return {key, std::string(status), "", "", ""};
    return {key, std::string(status), fmt::format("{:.3g}", difference->maxAbs()),
            fmt::format("{:.3g}", difference->relativeL2()), fmt::format("{:.6f}", difference->cosine())};
}

std::vector<std::string> rowOf(const ValueChange &change)
{
    return {change.key, change.a ? describe(*change.a) : "-", change.b ? describe(*change.b) : "-"};
}

void printSection(std::vector<std::string> heading, Table rows)
{
    if (rows.empty())
        return;
    rows.insert(rows.begin(), std::move(heading));
    printLine("");
    printTable(rows);
}

Table mendRows(const jobs::DiffResult &comparison)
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

void printComparison(const jobs::DiffResult &comparison, bool listsAll)
{
    for (const auto &[name, side] : {std::pair{"A", &comparison.a}, {"B", &comparison.b}})
        printLine(fmt::format("{}: {}, root {}", name, side->checkpoint()->path(), describeRoot(*side)));

    std::vector<std::size_t> listed;
    for (std::size_t i = 0; i < comparison.pairs.size(); ++i) {
        if (listsAll || !comparison.diffs[i].agrees() ||
            !remarkOn(comparison.pairs[i], comparison.diffs[i]).empty())
            listed.push_back(i);
    }
    if (!listed.empty()) {
        printLine("");
        printTable(listed.size() + 1, [&](std::size_t at) -> Row {
            if (at == 0)
                return {"tensor", "status", "max abs", "rel L2", "cosine"};
            const TensorPair &pair = comparison.pairs[listed[at - 1]];
            const TensorDiff &diff = comparison.diffs[listed[at - 1]];
            Row row = rowOf(pair.key, statusName(diff.status), diff.difference);
            row.push_back(remarkOn(pair, diff));
            return row;
        });
    }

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
            values.push_back(rowOf(change));
    }
    printSection({"value", "A", "B"}, values);

    Table metadata;
    for (const ValueChange &change : comparison.metadata)
        metadata.push_back(rowOf(change));
    printSection({"metadata", "A", "B"}, metadata);

    const std::int64_t unlisted = std::ssize(comparison.values) - std::ssize(values);
    printLine("");
    printLine(comparison.summary.describe() +
              (unlisted > 0 ? "; " + counted(unlisted, "plain value") + " in one file only" : ""));
}

Status diff(const Arguments &arguments, const Context &context)
{
    jobs::dedicateTo(context.device);
    const jobs::DiffRequest request =
        jobs::diffRequestFrom(arguments, jobs::openPlanRequest(arguments, "A", "B", context));
    const jobs::DiffResult result = jobs::run(request, ProgressBar("comparing").following(context));
    return show(result, arguments, [&] {
        printComparison(result, arguments.has("--all"));
        const DiffSummary &summary = result.summary;
        if (!arguments.has("--recipe") &&
            3 * std::min(summary.count(DiffStatus::OnlyA), summary.count(DiffStatus::OnlyB)) >
                summary.total())
            printMessage(
                "hint",
                "most names differ; `tensorgraft match` writes a recipe that --recipe compares through");
        if (const std::int64_t rank = result.adapterRank(); rank > 0)
            printMessage("hint", fmt::format("`tensorgraft lora extract A B --rank {} -o adapter/` makes an "
                                             "adapter of the changes of low rank",
                                             rank));
    });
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
             variantParameter(),
             {"--all", "", "List what agrees too"},
             {"--device", "D", "Where the recipe computes: auto, cpu, cuda or cuda:N"}}),
        diff};
}

} // namespace tensorgraft::cli
