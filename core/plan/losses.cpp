#include "core/plan/losses.h"

#include "core/checkpoint/buffers.h"
#include "core/checkpoint/training_state.h"
#include "core/ops/twin_check.h"
#include "core/plan/diagnostics.h"

#include "core/model/model.h"
#include "core/model/parts/part_index.h"
#include <fmt/core.h>

namespace tensorgraft {
namespace {

using Severity = Diagnostic::Severity;

/// A root may hold a whole run, as when `params` has `batch_stats` and `opt_state` beside it. This is then
/// the subtree with its weights, and otherwise empty.
std::string weightsWithin(const Rooted &source)
{
    const std::string prefix = source.wholeKey("");
    const auto found = std::ranges::find_if(source.otherRoots(), [&](const std::string &root) {
        return root != wholeFile && root.starts_with(prefix) && !namesAverage(root.substr(prefix.size()));
    });
    return found == source.otherRoots().end() ? "" : *found;
}

/// The parts that reach the output only as the weight that they make with others. What is tied to one of them
/// has other values than that weight.
std::unordered_set<const Item *> blendedParts(const Plan &plan, const PartIndex &parts)
{
    std::unordered_set<const Item *> blended;
    if (parts.weights().empty())
        return blended;
    for (const PlannedTensor &planned : plan.tensors) {
        for (const std::string &key : planned.sources) {
            const Item *item = plan.source.find(key);
            const PartedWeight *weight = planned.sources.size() > 1 ? parts.holderOf(item) : nullptr;
            if (weight && (weight->storedKeys.size() > 1 || weight->outer))
                blended.insert(item);
        }
    }
    return blended;
}

/// A tied head may be saved as a second copy of the embedding, which only the values tell. Makes the output
/// of the one source tensor that is like it compare them, and returns false if there is none.
bool checkAsTiedHead(const Item &head, const std::unordered_set<const Item *> &blended, Plan &plan)
{
    const Item *embedding = nullptr;
    TensorPtr output;
    for (const PlannedTensor &planned : plan.tensors) {
        const Item *source = planned.firstSource;
        if (!planned.tensor || !source || source == embedding || blended.contains(source) ||
            !areComparable(*source->tensor(), *head.tensor()))
            continue;
        if (embedding)
            return false;
        embedding = source;
        output = planned.tensor;
    }
    if (!embedding || output->count() != head.tensor()->count())
        return false;
    const std::string key(plan.source.keyOf(head));
    const TensorPtr checked = checkingTwins(
        output, embedding->tensor(), head.tensor(),
        {Severity::Problem,
         "unused",
         fmt::format(
             "{} would be lost, since it is no copy of {}; give it a place, or leave it out with `drop`", key,
             plan.source.keyOf(*embedding)),
         {},
         key});
    for (PlannedTensor &planned : plan.tensors)
        planned.tensor = planned.tensor == output ? checked : planned.tensor;
    return true;
}

void reportUnused(const std::vector<const Item *> &unused, const ItemSet &sourcesRead, Plan &plan,
                  const Context &context)
{
    const Rooted &source = plan.source;
    const PartIndex parts(modelOf(*source.checkpoint()).composites, source);
    const std::unordered_set<const Item *> blended = blendedParts(plan, parts);
    // For each, whether some output has it by itself.
    std::unordered_map<const Tensor *, bool> read;
    read.reserve(source.items().size() - unused.size());
    for (const Item *item : source.items()) {
        context.throwIfStopped();
        if (sourcesRead.contains(item))
            read[item->tensor().get()] |= !blended.contains(item);
    }
    const std::string weights = weightsWithin(source);
    std::vector<std::string> lost;
    std::vector<std::string> needless;
    // Names such as `output.weight` also recur in every layer, and those are no heads.
    const auto isHead = [](const Item *item) {
        return item->tensor()->rank() == 2 && namesTiedHead(item->key);
    };
    const bool hasOneHead = std::ranges::count_if(unused, isHead) == 1;
    for (const Item *item : unused) {
        context.throwIfStopped();
        const Tensor &tensor = *item->tensor();
        const bool servesTraining = !weights.empty() && !item->key.starts_with(weights + '/') &&
                                    isTrainingState(item->key, tensor, weights);
        const auto twin = read.find(&tensor);
        const bool isDuplicate = twin != read.end() && (twin->second || parts.holderOf(item));
        const bool isNeedless = tensor.count() == 0 || isDuplicate || servesTraining ||
                                isDerivedBuffer(item->key, tensor) ||
                                (hasOneHead && isHead(item) && checkAsTiedHead(*item, blended, plan));
        (isNeedless ? needless : lost).emplace_back(source.keyOf(*item));
    }
    summarise(plan.diagnostics, Severity::Problem, "unused", lost, "source tensor", "would be lost",
              "; give each a place with a rule, or leave it out with `drop`");
    summarise(plan.diagnostics, Severity::Note, "unused", needless, "source tensor",
              "not needed, as a buffer, training state or a tied duplicate");
}

} // namespace

void reportWeightsOutside(const Rooted &side, std::string_view mend, Diagnostics &diagnostics)
{
    if (!side.isDetected())
        return;
    std::vector<std::string> keys;
    for (const Item *item : weightsOutside(side))
        keys.push_back(item->key);
    const std::string &path = side.checkpoint()->path();
    summarise(diagnostics, Severity::Problem, "outside_root", keys, "tensor",
              fmt::format("{}outside the detected root '{}' may be part of the model",
                          path.empty() ? "" : "of " + path + ' ', side.root()),
              fmt::format("; {}", mend));
}

void checkJoinedSources(const PlanRequest &request, Plan &plan)
{
    for (const PlanSource &source : request.sources) {
        const auto isOfSource = [prefix = source.prefix + '/'](const std::string &key) {
            return key.starts_with(prefix);
        };
        const auto joins = [&](const Rule &rule) {
            return rule.kind == Rule::Kind::Move && std::ranges::any_of(rule.from, isOfSource) &&
                   !std::ranges::all_of(rule.from, isOfSource);
        };
        if (source.prefix.empty() || std::ranges::none_of(request.recipe.rules, joins))
            continue;
        std::vector<std::string> strays;
        for (const PlannedTensor &planned : plan.tensors) {
            if (!plan.target && planned.origin == PlannedTensor::Origin::Copied && isOfSource(planned.key) &&
                !isDerivedBuffer(planned.key, *planned.tensor))
                strays.push_back(planned.key);
        }
        summarise(plan.diagnostics, Severity::Problem, "unused", strays, "tensor",
                  "of a source that is merged in would only be copied beside the model",
                  "; give each a place with a rule, or leave it out with `drop`");
    }
}

void checkRoots(const PlanRequest &request, Plan &plan)
{
    // With a target, the rest that is kept is the target's.
    if (plan.target || !plan.output.keepRest) {
        reportWeightsOutside(
            plan.source,
            fmt::format("take the whole file with --root /, {}or only the root with --root {}",
                        plan.target ? "" : "the root and the rest with --keep-rest, ", plan.source.root()),
            plan.diagnostics);
    }
    // An original's own weights are the right ones, and a root that is named for the source speaks for both.
    if (plan.target && !plan.output.keepRest && !request.reverse &&
        (plan.source.isDetected() || plan.target->root() != plan.source.root())) {
        reportWeightsOutside(*plan.target,
                             fmt::format("fill the whole target with --target-root /, or only the root with "
                                         "--target-root {}",
                                         plan.target->root()),
                             plan.diagnostics);
    }
}

void reportLosses(const Mapping &mapping, const ItemSet &sourcesRead, Plan &plan, const Context &context)
{
    ItemSet explained = sourcesRead;
    for (const Diagnostic &diagnostic : plan.diagnostics) {
        context.throwIfStopped();
        if (isFatal(diagnostic))
            explained.insert(plan.source.find(diagnostic.sourceKey));
    }
    std::vector<const Item *> unused;
    for (const Item &item : plan.source.checkpoint()->items()) {
        context.throwIfStopped();
        if (!plan.source.contains(item)) {
            if (plan.target || !plan.output.keepRest)
                plan.leftOut.push_back(item.key);
        } else if (item.isTensor() && !explained.contains(&item)) {
            const bool isDropped = mapping.dropped.contains(&item);
            (isDropped ? plan.dropped : plan.unused).emplace_back(plan.source.keyOf(item));
            if (!isDropped)
                unused.push_back(&item);
        }
    }
    if (!unused.empty() && !failsRequirement(plan.diagnostics))
        reportUnused(unused, sourcesRead, plan, context);
    summarise(plan.diagnostics, Severity::Note, "dropped", plan.dropped, "source tensor", "dropped");
    summarise(plan.diagnostics, Severity::Note, "left_out", plan.leftOut, "key",
              plan.source.root() == wholeFile
                  ? "outside the sources' roots left out"
                  : fmt::format("outside the root '{}' left out", plan.source.root()));
}

} // namespace tensorgraft
