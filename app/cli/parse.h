#pragma once

#include "app/cli/command.h"

namespace tensorgraft::cli {

struct Invocation {
    /// Null when help or the version was printed, and nothing is left to do.
    const Command *command = nullptr;
    Arguments arguments;
};

/// Throws Error for bad usage.
Invocation parseCommandLine(const std::vector<Command> &commands, int argc, char **argv);

} // namespace tensorgraft::cli
