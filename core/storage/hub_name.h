#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tensorgraft {

/// With one slash too, which is what normalising leaves of `hf://`.
constexpr bool isHubPath(std::string_view path)
{
    return path.starts_with("hf:/");
}

/// hf://[KIND/]ORG/NAME[@REVISION][/PATH]
struct HubName {
    /// "models", "datasets" or "spaces".
    std::string kind = "models";
    /// "ORG/NAME".
    std::string repository;
    std::string revision = "main";
    /// Without `.` and `..`, and empty for the top. Nothing when it leads out of the repository.
    std::optional<std::string> path;

    /// Of the repository's top, as messages show it.
    std::string shown() const;
};

/// Throws HubError.
HubName parseHubName(std::string_view text);

/// For a URL. Slashes stay, unless `isOnePart`.
std::string percentEncoded(std::string_view text, bool isOnePart = false);

/// Whether it is that many lower-case hexadecimal digits.
bool isHash(std::string_view text, std::size_t digits);

/// Relative, and without `.`, `..`, empty parts and control characters.
bool isPlainPath(std::string_view path);

} // namespace tensorgraft
