#pragma once

#include "core/jobs/options.h"
#include "core/plan/plan.h"

namespace tensorgraft::jobs {

/// What a plan makes, as a lazy source for another. It has the folder and the config of `described`, and
/// `found` with the plan's problems as its findings, each after `option`. Throws FileError.
PlanSource sourceFrom(const Plan &plan, const PlanSource &described, const std::string &path,
                      const std::string &option, Diagnostics found = {});

/// Does --map, which is `NAME=RECIPE`: the source that `find` gives for the name goes through the recipe,
/// with the first source that has none as its target. It gets that one's config, tokenizer and dtypes. Throws
/// Error.
void applyMaps(const Options &options, std::vector<PlanSource> &sources,
               const std::function<std::optional<std::size_t>(const std::string &name)> &find,
               const Context &context);
std::vector<std::string> recipesOfMaps(const Options &options);

} // namespace tensorgraft::jobs
