#pragma once

#include "app/cli/command.h"

namespace tensorgraft::cli {

/// A command's own, followed by --python, --trust-remote-code and --prompt.
std::vector<Parameter> withModelParameters(std::vector<Parameter> own);

} // namespace tensorgraft::cli
