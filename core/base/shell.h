#pragma once

#include <string>
#include <vector>

namespace tensorgraft {

/// The words as one line for a POSIX shell, quoted where they need it.
std::string shellCommand(const std::vector<std::string> &words);

} // namespace tensorgraft
