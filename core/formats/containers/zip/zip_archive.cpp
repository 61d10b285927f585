#include "core/formats/containers/zip/zip_archive.h"

#include "core/base/text.h"
#include "core/formats/containers/little_endian.h"
#include "core/formats/containers/zip/inflated.h"
#include "core/formats/containers/zip/records.h"
#include "core/formats/input_checks.h"
#include "core/io/paths.h"

#include <fmt/core.h>

#include <utility>

namespace tensorgraft {
namespace {

using namespace zip;

constexpr std::int64_t maxDirectoryBytes = std::int64_t{1} << 30;
constexpr std::uint16_t stored = 0;
constexpr std::uint16_t deflated = 8;
/// The most that deflate can expand.
constexpr std::int64_t maxExpansion = 1032;

[[noreturn]] void throwDamaged(std::string_view how)
{
    throw Error(fmt::format("its zip directory is damaged: {}", how));
}

struct Directory {
    std::int64_t offset = 0;
    std::int64_t size = 0;
    std::optional<std::int64_t> nextArchive;
};

/// Nothing unless the record, at `position` in the file, directly follows the directory that it names.
std::optional<Directory> directoryOf(const ByteSource &bytes, std::string_view record, std::int64_t position)
{
    Directory directory{numberAt<std::uint32_t>(record, 16), numberAt<std::uint32_t>(record, 12)};
    const std::string locator =
        position >= locatorBytes ? bytes.readText(position - locatorBytes, locatorBytes) : "";
    if (locator.starts_with(locatorSignature)) {
        const std::int64_t locatorOffset = position - locatorBytes;
        position = numberAt<std::int64_t>(locator, 8);
        if (!fitsWithin(position, end64Bytes, bytes.size()))
            return std::nullopt;
        const std::string record64 = bytes.readText(position, end64Bytes);
        // Where two zip files follow each other, the second one's offsets may lead to the first one's record.
        if (!record64.starts_with(end64Signature) ||
            numberAt<std::int64_t>(record64, 4) != locatorOffset - position - 12)
            return std::nullopt;
        directory = {numberAt<std::int64_t>(record64, 48), numberAt<std::int64_t>(record64, 40)};
    }
    if (!fitsWithin(directory.offset, directory.size, position) ||
        directory.offset + directory.size != position)
        return std::nullopt;
    return directory;
}

Directory findDirectory(const ByteSource &bytes)
{
    // The end record nearly always ends the file, but a comment of up to 64 KiB may follow it.
    for (const std::int64_t reach : {endBytes, endBytes + 0xffff}) {
        const std::int64_t start = std::max<std::int64_t>(0, bytes.size() - reach);
        const std::string tail = bytes.readText(start, bytes.size() - start);
        for (std::int64_t at = std::ssize(tail) - endBytes; at >= 0; --at) {
            const std::string_view record = std::string_view(tail).substr(at);
            if (!record.starts_with(endSignature))
                continue;
            if (std::optional<Directory> directory = directoryOf(bytes, record, start + at)) {
                if (record.substr(endBytes).starts_with(localSignature))
                    directory->nextArchive = start + at + endBytes;
                return *directory;
            }
        }
    }
    throw Error(
        fmt::format("it starts as a zip file, but no zip directory ends its {}, so the file is cut off "
                    "or damaged",
                    counted(bytes.size(), "byte")));
}

void applyZip64Field(ZipMember &member, std::string_view extra)
{
    while (extra.size() >= 4) {
        const std::string_view field = extra.substr(4, numberAt<std::uint16_t>(extra, 2));
        if (numberAt<std::uint16_t>(extra, 0) == zip64Field) {
            std::int64_t at = 0;
            for (std::int64_t *number : {&member.size, &member.compressedSize, &member.headerOffset}) {
                if (*number == seeZip64)
                    *number = numberAt<std::int64_t>(field, std::exchange(at, at + 8));
            }
            return;
        }
        extra.remove_prefix(4 + field.size());
    }
}

/// Reads the entry that starts `entries`, and steps over it.
ZipMember takeEntry(std::string_view &entries)
{
    if (!entries.starts_with(entrySignature) || std::ssize(entries) < entryBytes)
        throwDamaged("an entry is not where it should be");
    const std::size_t nameBytes = numberAt<std::uint16_t>(entries, 28);
    const std::size_t extraBytes = numberAt<std::uint16_t>(entries, 30);
    const std::size_t length = entryBytes + nameBytes + extraBytes + numberAt<std::uint16_t>(entries, 32);
    if (length > entries.size())
        throwDamaged("its last entry runs past its end");
    ZipMember member{.name = std::string(entries.substr(entryBytes, nameBytes)),
                     .size = numberAt<std::uint32_t>(entries, 24),
                     .compressedSize = numberAt<std::uint32_t>(entries, 20),
                     .headerOffset = numberAt<std::uint32_t>(entries, 42),
                     .crc = numberAt<std::uint32_t>(entries, 16),
                     .method = numberAt<std::uint16_t>(entries, 10),
                     .isEncrypted = (numberAt<std::uint16_t>(entries, 8) & 1U) != 0};
    applyZip64Field(member, entries.substr(entryBytes + nameBytes, extraBytes));
    entries.remove_prefix(length);
    return member;
}

} // namespace

ZipArchive::ZipArchive(ByteSourcePtr bytes) : m_bytes(std::move(bytes))
{
    const Directory directory = findDirectory(*m_bytes);
    if (directory.size > maxDirectoryBytes)
        throw Error(
            fmt::format("its zip directory takes {}, over the limit of 1 GiB", formatBytes(directory.size)));
    if (directory.size > 0 && m_bytes->readText(directory.offset, 4) != entrySignature)
        throwDamaged("it does not start with an entry");
    const std::string text = m_bytes->readText(directory.offset, directory.size);
    std::int64_t unclaimed = directory.offset;
    for (std::string_view entries = text; !entries.empty();) {
        ZipMember member = takeEntry(entries);
        if (member.size < 0 || !fitsWithin(member.headerOffset, member.compressedSize, directory.offset))
            throwDamaged(fmt::format("the member '{}' lies outside the file", member.name));
        unclaimed -= member.compressedSize;
        if (unclaimed < 0)
            throwDamaged("its members overlap");
        if (!member.name.ends_with('/'))
            m_members.push_back(std::move(member));
    }
    m_byName = KeyIndex(m_members.size());
    for (std::size_t i = m_members.size(); i-- > 0;) {
        if (m_byName.add(m_members[i].name, i, m_members, &ZipMember::name))
            m_repeatedNames.push_back(m_members[i].name);
    }
    m_nextArchive = directory.nextArchive;
}

bool ZipArchive::recognises(std::string_view head)
{
    return head.starts_with(localSignature) || head.starts_with(endSignature);
}

std::string_view ZipArchive::firstName(std::string_view head)
{
    if (!head.starts_with(localSignature) || std::ssize(head) < localHeaderBytes)
        return {};
    return head.substr(localHeaderBytes, numberAt<std::uint16_t>(head, 26));
}

const ZipMember *ZipArchive::find(std::string_view name) const
{
    return m_byName.find(name, m_members, &ZipMember::name);
}

ByteSourcePtr ZipArchive::open(const ZipMember &member, Testing testing) const
{
    const std::string what = "the zip member '" + member.name + "'";
    if (member.isEncrypted)
        throw Error(what + " is encrypted");
    if (member.method != stored && member.method != deflated) {
        throw Error(fmt::format("{} is compressed by method {}; only stored and deflated members can be read",
                                what, member.method));
    }
    if (member.method == stored ? member.size != member.compressedSize
                                : member.size / maxExpansion > member.compressedSize) {
        throwDamaged(fmt::format("{} claims {} bytes, which its {} cannot hold", what, member.size,
                                 counted(member.compressedSize, "byte")));
    }
    // A reader that opens one member will open those after it too.
    if (const auto after = m_members.data() + m_members.size();
        std::less_equal()(m_members.data(), &member) && std::less()(&member, after))
        readAhead(*m_bytes, after - &member, [&](std::size_t at) { return (&member)[at].headerOffset; });
    // Only the local header knows the length of its own extra field.
    const std::string header = m_bytes->readText(member.headerOffset, localHeaderBytes);
    if (!header.starts_with(localSignature))
        throwDamaged(what + " is not where it should be");
    const std::int64_t offset = member.headerOffset + localHeaderBytes + numberAt<std::uint16_t>(header, 26) +
                                numberAt<std::uint16_t>(header, 28);
    m_bytes->requireRange(offset, member.compressedSize, what);
    MemberChecksum checksum{member.name, member.size, testing == Testing::Never ? 0 : member.crc};
    const bool isAtFirstRead = testing == Testing::AtFirstRead && checksum.crc != 0;
    if (member.method == stored && checksum.crc != 0)
        return checkedBytes(m_bytes, offset, std::move(checksum), isAtFirstRead ? 0 : member.size);
    ByteSourcePtr data = subrange(m_bytes, offset, member.compressedSize, what);
    if (member.method == stored)
        return data;
    return isAtFirstRead ? checkedBytes(open(member, Testing::Never), 0, std::move(checksum), 0)
                         : inflated(std::move(data), std::move(checksum));
}

ByteSourcePtr ZipArchive::open(std::string_view name, Testing testing) const
{
    const ZipMember *member = find(name);
    if (!member)
        throw Error(fmt::format("the zip member '{}' is missing", name));
    return open(*member, testing);
}

void ZipArchive::addProblemsTo(Contents &contents) const
{
    if (!m_repeatedNames.empty())
        contents.problem("duplicate_key",
                         "several of its zip members have one name, and only the last is read; "
                         "save the file anew instead of appending to it: " +
                             printable(listSome(m_repeatedNames)));
    if (m_nextArchive)
        addIfFollowed(contents, *m_bytes, *m_nextArchive, "first zip archive");
}

} // namespace tensorgraft
