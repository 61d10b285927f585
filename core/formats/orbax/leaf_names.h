#pragma once

#include <optional>
#include <string>
#include <vector>

// A leaf's name is its keys joined by dots. These say where Orbax keeps the leaf of that name.
namespace tensorgraft::orbax {

constexpr const char *stringsFile = "_strings.json";

/// What the paths of an array's metadata and chunks start with.
std::string arrayFolder(const std::string &name);

/// The way to a string in `stringsFile`. Orbax uses the name as a JSON pointer, without escaping it, so a
/// slash nests. Nothing for a name that is no valid pointer.
std::optional<std::vector<std::string>> stringPath(const std::string &name);

} // namespace tensorgraft::orbax
