#pragma once

#include <string>
#include <vector>

namespace tensorgraft::jobs {

/// The file of --add-tokens: one token a line, each once. Throws FileError, with the line.
std::vector<std::string> readTokenList(const std::string &path);

} // namespace tensorgraft::jobs
