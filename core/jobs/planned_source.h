#pragma once

#include "core/plan/plan.h"

namespace tensorgraft::jobs {

/// What a plan makes, as a lazy source for another. It has the folder and the config of `described`, and
/// `found` with the plan's problems as its findings, each after `option`. Throws FileError.
PlanSource sourceFrom(const Plan &plan, const PlanSource &described, const std::string &path,
                      const std::string &option, Diagnostics found = {});

/// The source in the layout of `model`, whose config and tokenizer it gets. Its dtypes become that model's.
PlanSource mappedOnto(const PlanSource &source, const Recipe &recipe, const PlanSource &model,
                      const Context &context);

/// `NAME=RECIPE`, as --map takes it, cut at its last `=`.
std::pair<std::string, std::string> parseMap(const std::string &text);

} // namespace tensorgraft::jobs
