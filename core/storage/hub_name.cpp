#include "core/storage/hub_name.h"

#include "core/base/text.h"
#include "core/storage/hub_error.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

namespace tensorgraft {
namespace {

bool isNameCharacter(char c)
{
    return isDigit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '-' || c == '_' || c == '.';
}

/// The cache's folders have `--` between the parts.
bool isNamePart(std::string_view part)
{
    return !part.empty() && part.size() <= 96 && std::ranges::all_of(part, isNameCharacter) &&
           !part.starts_with('.') && part.find("--") == std::string_view::npos;
}

std::string withSlashesDecoded(std::string revision)
{
    for (const std::string_view slash : {"%2F", "%2f"}) {
        for (std::size_t at = 0; (at = revision.find(slash, at)) != std::string::npos;)
            revision.replace(at, slash.size(), "/");
    }
    return revision;
}

std::optional<std::string> normalPath(std::span<const std::string> parts)
{
    std::vector<std::string> kept;
    for (const std::string &part : parts) {
        if (part == ".." && kept.empty())
            return std::nullopt;
        if (part == "..")
            kept.pop_back();
        else if (part != ".")
            kept.push_back(part);
    }
    return joinText(kept, "/");
}

} // namespace

std::string HubName::shown() const
{
    return fmt::format("hf://{}{}{}", kind == "models" ? "" : kind + '/', repository,
                       revision == "main" ? "" : '@' + percentEncoded(revision, true));
}

HubName parseHubName(std::string_view text)
{
    const auto malformed = [&] {
        return HubError(printable(text), "a name on the Hub has the form hf://ORG/NAME[@REVISION][/PATH]");
    };
    std::vector<std::string> all = splitText(text, '/');
    std::erase(all, "");
    std::span<const std::string> parts = std::span(all).subspan(1);
    HubName name;
    if (!parts.empty() && parts[0] == "buckets")
        throw HubError(printable(text), "a bucket has no commit to pin, and is not read; download its files");
    if (!parts.empty() && (parts[0] == "models" || parts[0] == "datasets" || parts[0] == "spaces")) {
        name.kind = parts[0];
        parts = parts.subspan(1);
    }
    if (parts.size() < 2)
        throw malformed();
    const std::size_t at = parts[1].find('@');
    if (!isNamePart(parts[0]) || !isNamePart(parts[1].substr(0, at)))
        throw malformed();
    name.repository = parts[0] + '/' + parts[1].substr(0, at);
    if (at != std::string::npos)
        name.revision = withSlashesDecoded(parts[1].substr(at + 1));
    parts = parts.subspan(2);
    // Only the Hub's own references may have their slashes written out.
    if (name.revision == "refs" && parts.size() >= 2 && (parts[0] == "pr" || parts[0] == "convert")) {
        name.revision += '/' + parts[0] + '/' + parts[1];
        parts = parts.subspan(2);
    }
    if (!isPlainPath(name.revision))
        throw malformed();
    name.path = normalPath(parts);
    return name;
}

std::string percentEncoded(std::string_view text, bool isOnePart)
{
    std::string encoded;
    for (const char c : text) {
        if (isNameCharacter(c) || (c == '/' && !isOnePart))
            encoded += c;
        else
            encoded += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
    return encoded;
}

bool isHash(std::string_view text, std::size_t digits)
{
    return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool isPlainPath(std::string_view path)
{
    const auto isOdd = [](const std::string &part) { return part.empty() || part == "." || part == ".."; };
    return !path.empty() && path.size() < 4096 && !path.ends_with('/') &&
           std::ranges::none_of(
               path, [](unsigned char c) { return c < ' ' || c == 0x7f; }) &&
           std::ranges::none_of(splitText(path, '/'), isOdd);
}

} // namespace tensorgraft
