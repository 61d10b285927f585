#pragma once

#include "app/cli/command.h"
#include "core/plan/plan.h"

namespace tensorgraft::cli {

/// `--recipe`, `--set`, `--root` and `--target-root`, followed by a command's own.
std::vector<Parameter> withPlanParameters(std::vector<Parameter> own);

/// Reads those four, loads the recipe, opens the files and prints their warnings. A source may be
/// `PREFIX=FILE`; `target` may be empty.
PlanRequest planRequestFrom(const Arguments &arguments, const std::vector<std::string> &sources,
                            const std::string &target, const Context &context);

/// "model (also: model_ema)".
std::string describeRoot(const Rooted &rooted);

} // namespace tensorgraft::cli
