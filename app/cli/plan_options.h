#pragma once

#include "app/cli/command.h"
#include "core/checkpoint/root.h"

namespace tensorgraft::cli {

/// A command's own, followed by --recipe, --set, --root, --target-root and --allow.
std::vector<Parameter> withPlanParameters(std::vector<Parameter> own);

/// "model (also: model_ema)".
std::string describeRoot(const Rooted &rooted);

} // namespace tensorgraft::cli
