#pragma once

#include <string>
#include <string_view>

namespace tensorgraft {

/// A file or folder of `resources/`, found relative to the executable.
std::string resourcePath(std::string_view name);
/// A file beside the executable.
std::string programPath(std::string_view name);
/// A module that is loaded on first need.
std::string modulePath(std::string_view name);

std::string_view programVersion();

} // namespace tensorgraft
