#pragma once

#include <filesystem>
#include <vector>

namespace tensorgraft {

/// Starts the name of a hidden folder in which an output is made.
constexpr std::string_view stagingPrefix = ".tensorgraft-staging-";

/// A link into such a folder that leads nowhere: a name that only the other version of the output has.
bool isVacantLink(const std::filesystem::path &path);

/// Sorted; none when the folder cannot be read.
std::vector<std::string> namesIn(const std::filesystem::path &folder);

/// Makes its list of names durable.
void syncFolder(const std::filesystem::path &folder);

} // namespace tensorgraft
