#include "core/jobs/diff.h"

#include "core/base/diagnostic_report.h"
#include "core/base/text.h"
#include "core/compute/compute.h"
#include "core/diff/report.h"
#include "core/jobs/policy.h"
#include "core/model/plain_pair.h"

#include <fmt/core.h>

namespace tensorgraft::jobs {
namespace {

/// Without a rule, a plan would still fill in the target's ties, and so hide a tensor that A lacks.
bool needsPlan(const PlanRequest &request)
{
    const Recipe &recipe = request.recipe;
    return !recipe.rules.empty() || !recipe.requirements.empty() ||
           recipe.unmatched != Recipe::Unmatched::Copy || !recipe.output.dtype.value.isNull() ||
           !request.params.empty() || !request.sources.front().prefix.empty();
}

void noteDecoded(const PlainView &side, Log &log)
{
    std::map<std::string_view, std::vector<std::string>> byEncoding;
    for (const PartedWeight &weight : side.weights()) {
        if (side.isFolded(weight) && weight.partKeys.size() > 1)
            byEncoding[weight.composite->encoding].push_back(weight.key);
    }
    for (const auto &[encoding, keys] : byEncoding) {
        log.add({{Diagnostic::Severity::Note, "decoded",
                  fmt::format("{} stores {} as {}, compared here by value: {}",
                              side.stored().checkpoint()->path(), counted(std::ssize(keys), "weight"),
                              encoding, listSome(keys))}});
    }
}

DiffResult pairUpByName(const PlanRequest &request, Log &log)
{
    const Rooted a(request.sources.front().checkpoint,
                   wantedRoots(request.sourceRoot, request.recipe.sourceRoots));
    std::vector<std::string> rootsOfB = wantedRoots(request.targetRoot, request.recipe.targetRoots);
    if (rootsOfB.empty() && !request.sourceRoot.empty())
        rootsOfB = {request.sourceRoot, detectRoot(*request.target).root};
    const Rooted b(request.target, rootsOfB);
    log.add(findingsIn(a));
    log.add(findingsIn(b));
    const PlainPair views(a, b, PlainPair::Purpose::Comparing);
    noteDecoded(views.source, log);
    noteDecoded(views.target, log);
    TensorPairs pairs = pairByName(views.source.rooted(), views.target.rooted());
    for (TensorPair &pair : pairs)
        pair.sources = views.source.storedKeys(pair.sources);
    return {{}, a, b, std::move(pairs)};
}

/// Whether the plan makes the parts of some weight anew. Other parts than those can mean the same values.
bool encodesAfresh(const Plan &plan)
{
    return std::ranges::any_of(plan.composites, [&](const auto &weight) {
        if (weight->kind == Composite::Kind::Update || weight->parts.size() < 2)
            return false;
        const PlannedTensor *bulk = plan.find(weight->parts[0].key);
        return bulk && !bulk->sources.empty() &&
               std::any_of(weight->parts.begin() + 1, weight->parts.end(), [&](const Composite::Part &part) {
                   const PlannedTensor *other = plan.find(part.key);
                   return other && other->sources == bulk->sources;
               });
    });
}

DiffResult pairUpByPlan(const PlanRequest &request, Log &log)
{
    Plan plan = makePlan(request, log.context());
    const Rooted b = *plan.target;
    // What A cannot be turned into, B can be decoded from.
    if (encodesAfresh(plan) || std::ranges::any_of(plan.diagnostics, [](const Diagnostic &diagnostic) {
            return diagnostic.kind == "encoding" || diagnostic.kind == "scaled_float8";
        })) {
        PlainView view(b);
        view.fold([](const PartedWeight &weight) { return !weight.is(Composite::Kind::Update); });
        noteDecoded(view, log);
        PlanRequest plain = request;
        plain.target = view.rooted().checkpoint();
        plain.targetRoot = b.root();
        plan = makePlan(plain, log.context());
    }
    log.add(findingsFor(plan));
    log.add(diagnosticsBesidePairs(plan));
    return {{}, plan.source, b, pairByPlan(request, plan)};
}

void noteUncompared(const Rooted &side, const TensorPairs &pairs, TensorPtr TensorPair::*own, Log &log)
{
    const std::int64_t outside =
        std::ranges::count_if(side.checkpoint()->items(),
                              [&](const Item &item) { return item.isTensor() && !side.contains(item); }) -
        std::ranges::count_if(pairs,
                              [&](const TensorPair &pair) { return pair.isOutsideRoots && pair.*own; });
    if (outside > 0) {
        log.add({{Diagnostic::Severity::Note, "outside_root",
                  fmt::format("{} has {} outside its root '{}'; --root / compares those too",
                              side.checkpoint()->path(), counted(outside, "tensor"), side.root())}});
    }
}

std::vector<TensorDiff> compare(const TensorPairs &pairs, const DiffRequest &request, const Context &context)
{
    if (!request.known)
        return diffTensors(pairs, request.tolerance, context, request.onCompared);

    std::vector<TensorDiff> diffs(pairs.size());
    const auto deliver = [&](std::size_t pair, const TensorDiff &diff) {
        diffs[pair] = diff;
        if (request.onCompared)
            request.onCompared(pair, diff);
    };
    TensorPairs unread;
    std::vector<std::size_t> positions;
    for (std::size_t i = 0; i < pairs.size(); ++i) {
        if (const TensorDiff *known = request.known(pairs[i])) {
            deliver(i, *known);
        } else {
            unread.push_back(pairs[i]);
            positions.push_back(i);
        }
    }
    diffTensors(unread, request.tolerance, context, [&](std::size_t i, TensorDiff diff) {
        diff.renamedFrom = positions[diff.renamedFrom];
        diff.renamedTo = positions[diff.renamedTo];
        deliver(positions[i], diff);
    });
    return diffs;
}

Value reportOfSide(const Rooted &side)
{
    return Value::Map{{"path", side.checkpoint()->path()},
                      {"format", side.checkpoint()->contents().format},
                      {"root", side.root()}};
}

Value reportOfChanges(const std::vector<ValueChange> &changes)
{
    Value::List entries;
    for (const ValueChange &change : changes)
        entries.push_back(reportOf(change));
    return entries;
}

} // namespace

DiffRequest diffRequestFrom(const Options &options, PlanRequest files)
{
    return {std::move(files), {options.amount("--atol", 0), options.amount("--rtol", 0)}};
}

std::int64_t DiffResult::adapterRank() const
{
    std::int64_t rank = 0;
    for (std::size_t i = 0; i < diffs.size() && !isThroughRecipe; ++i) {
        if (diffs[i].explanation && !pairs[i].isOutsideRoots)
            rank = std::max(rank, diffs[i].explanation->lowRank());
    }
    return rank;
}

JsonRows DiffResult::jsonRows() const
{
    return {"tensors", pairs.size(), [this](std::size_t i) { return reportOf(pairs[i], diffs[i]); }};
}

Value DiffResult::json() const
{
    Value report = jsonWithoutRows();
    report.set("tensors", jsonRows().all());
    return report;
}

Value DiffResult::jsonWithoutRows() const
{
    Value::List groups;
    for (const auto &[key, group] : groupSummaries(pairs, diffs)) {
        Value::Map fields = reportOf(group).asMap();
        fields.insert(fields.begin(), {"key", key});
        groups.emplace_back(std::move(fields));
    }
    Value report = Value::Map{
        {"agree", ok()}, {"a", reportOfSide(a)}, {"b", reportOfSide(b)}, {"summary", reportOf(summary)}};
    report.set("tensors", Value());
    report.set("groups", std::move(groups));
    report.set("values", reportOfChanges(values));
    report.set("metadata", reportOfChanges(metadata));
    addDiagnostics(report, diagnostics);
    return report;
}

DiffResult run(const DiffRequest &request, const Context &context)
{
    const PlanRequest &files = request.files;
    Policy policy(files);
    policy.trustComparison();
    compute::checkDevice(context.device);

    Log log(policy, context, Log::OnProblem::Continue);
    DiffResult result = needsPlan(files) ? pairUpByPlan(files, log) : pairUpByName(files, log);
    result.isThroughRecipe = needsPlan(files) || files.sources.size() > 1;
    result.recipePath = files.recipe.path;
    // A root that the user names is all that they ask about.
    if (files.sourceRoot.empty() && files.targetRoot.empty())
        addPairsOutsideRoots(result.pairs, result.a, result.b);
    noteUncompared(result.a, result.pairs, &TensorPair::a, log);
    noteUncompared(result.b, result.pairs, &TensorPair::b, log);
    result.values = changedValues(result.a, result.b);
    result.metadata = changedMetadata(*files.sources.front().checkpoint, *files.target);
    if (request.onPaired) {
        result.diagnostics = log.diagnostics();
        request.onPaired(result);
    }

    result.diffs = compare(result.pairs, request, log.context());
    for (const TensorDiff &diff : result.diffs)
        result.summary.add(diff);
    result.diagnostics = log.diagnostics();
    return result;
}

} // namespace tensorgraft::jobs
