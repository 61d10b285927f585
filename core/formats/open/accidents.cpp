#include "core/formats/open/accidents.h"

#include "core/base/text.h"
#include "core/formats/containers/zip/zip_archive.h"

#include <fmt/core.h>

#include <array>

namespace tensorgraft {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view noFormat = "not a checkpoint in any format that Tensorgraft reads";

std::string describeLfsPointer(std::string_view head)
{
    std::string size;
    for (const std::string &line : splitText(head, '\n')) {
        if (const auto bytes =
                line.starts_with("size ") ? parseInteger(trimmed(line.substr(5))) : std::nullopt)
            size = " of " + formatBytes(*bytes);
    }
    return fmt::format("it is a Git LFS pointer, not the file{} that it stands for; run `git lfs pull`",
                       size);
}

std::string describeWebPage(std::string_view head)
{
    const std::size_t start = lowerCase(head).find("<title>");
    std::string_view title = start == std::string::npos ? "" : head.substr(start + "<title>"sv.size(), 100);
    title = trimmed(title.substr(0, title.find('<')));
    return fmt::format(
        "it is an HTML page{}, not a checkpoint; the download probably failed or needed a login",
        title.empty() ? "" : " titled '" + printable(title) + "'");
}

std::string describeZip(const ByteSourcePtr &bytes)
{
    const ZipArchive zip(bytes);
    std::vector<std::string> names;
    for (const ZipMember &member : zip.members())
        names.push_back(printable(member.name));
    return fmt::format("it is a zip archive, but {}; if one is among its files ({}), unpack it first",
                       noFormat, listSome(names));
}

std::optional<std::string_view> packerOf(std::string_view head)
{
    constexpr std::array<std::pair<std::string_view, std::string_view>, 6> packers = {{
        {"\x1f\x8b\x08", "gzip"},
        {"\x28\xb5\x2f\xfd", "zstd"},
        {"\xfd\x37zXZ", "xz"},
        {"BZh", "bzip2"},
        {"7z\xbc\xaf", "7-Zip"},
        {"Rar!", "RAR"},
    }};
    for (const auto &[magic, name] : packers) {
        if (head.starts_with(magic))
            return name;
    }
    return head.size() > 257 && head.substr(257).starts_with("ustar") ? std::optional("tar"sv) : std::nullopt;
}

} // namespace

std::optional<std::string> failedDownload(std::string_view head)
{
    if (head.empty())
        return "the file is empty";
    if (head.starts_with("version https://git-lfs"))
        return describeLfsPointer(head);
    if (head.starts_with("/annex/objects/"))
        return "it is a git-annex pointer, not the file that it stands for; run `git annex get`";
    const std::string start = lowerCase(trimmed(head.substr(head.starts_with("\xef\xbb\xbf") ? 3 : 0, 256)));
    for (const std::string_view tag : {"<!doctype html", "<html", "<head>", "<body", "<!--"}) {
        if (start.starts_with(tag) && start.find('\0') == std::string::npos)
            return describeWebPage(head);
    }
    if (start.starts_with("<?xml") && head.find('\0') == std::string_view::npos)
        return "it is an XML page, not a checkpoint; the download probably failed or needed a login";
    return std::nullopt;
}

std::string whyUnreadable(const Input &input)
{
    const std::string_view head = input.head;
    if (const std::optional<std::string> accident = failedDownload(head))
        return *accident;
    if (ZipArchive::recognises(head))
        return describeZip(input.bytes);
    if (const std::optional<std::string_view> packer = packerOf(head))
        return fmt::format("it is packed with {}; unpack it first", *packer);
    if (head.find_first_not_of('\0') == std::string_view::npos)
        return "it starts with nothing but zeros, as an unfinished download does";
    const std::string_view firstLine =
        trimmed(head).substr(0, std::min<std::size_t>(trimmed(head).find_first_of("\r\n"), 80));
    if (head.size() >= 4 && head.find('\0') == std::string_view::npos && printable(firstLine) == firstLine)
        return fmt::format("it is text that starts with '{}', and {}", firstLine, noFormat);
    if (head.size() < 32)
        return fmt::format("it has only {}, so it is cut off, or {}", counted(std::ssize(head), "byte"),
                           noFormat);
    return fmt::format("it is {}", noFormat);
}

} // namespace tensorgraft
