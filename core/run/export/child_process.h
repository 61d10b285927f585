#pragma once

#include "core/base/context.h"

#include <vector>

namespace tensorgraft {

/// As a shell finds it: absolute, and with links kept. Empty when there is no such program.
std::string findProgram(const std::string &name);

/// Runs `words[0]`, without a shell and with all that it prints going to the new file `log`. Returns its
/// status as waitpid() has it. The child ends when we do, and it and what it has started are killed on a
/// stop, which throws Cancelled.
int runChild(const std::vector<std::string> &words, const std::string &log, const Context &context);

} // namespace tensorgraft
