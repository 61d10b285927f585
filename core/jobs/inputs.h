#pragma once

#include "core/jobs/options.h"
#include "core/plan/plan.h"

namespace tensorgraft::jobs {

/// A checkpoint with the config beside it. What is odd about either stays among its findings, for each job
/// that uses it to report.
PlanSource open(const std::string &path, const Context &context = {}, const std::string &variant = {});

/// An input that lacks the variant is read without it. Throws FileError when all do.
void requireVariant(const std::string &variant, const std::vector<CheckpointPtr> &inputs);

/// From --recipe, --set, --root, --target-root, --dtype, --keep-rest, --reverse and --allow.
PlanRequest planRequestFrom(const Options &options, std::vector<PlanSource> sources,
                            const std::optional<PlanSource> &target);
/// The same, after opening the files that these two options name, in their --variant. A source may be
/// `NAME=FILE`, or name its ranks with `<r>`, which the recipe of --join then joins.
PlanRequest openPlanRequest(const Options &options, std::string_view sources, std::string_view target,
                            const Context &context);

/// Those that concern the whole file or a key that `isUsed`, each with the file's name.
Diagnostics findingsIn(const Checkpoint &checkpoint,
                       const std::function<bool(const std::string &)> &isUsed = {});
/// Those that concern the whole file or what is inside the root.
Diagnostics findingsIn(const Rooted &rooted);
/// Of all its files, without those about source tensors that the output does not draw on.
Diagnostics findingsFor(const Plan &plan);

} // namespace tensorgraft::jobs
