#include "core/formats/containers/zip/zip_writer.h"

#include "core/formats/containers/little_endian.h"
#include "core/formats/containers/zip/records.h"
#include "core/formats/output_file.h"

#include <libdeflate.h>
#include <zlib.h>

namespace tensorgraft {
namespace {

using namespace zip;

constexpr std::int64_t alignment = 64;
constexpr std::uint16_t zip64Version = 45;

struct Entry {
    std::string_view name;
    std::int64_t offset = 0;
    std::int64_t size = 0;
    std::uint32_t crc = 0;
};

std::string extraField(std::uint16_t id, std::string_view data)
{
    std::string field;
    appendNumber<std::uint16_t>(field, id);
    appendNumber<std::uint16_t>(field, data.size());
    return field.append(data);
}

std::string zip64Extra(std::initializer_list<std::int64_t> numbers)
{
    std::string data;
    for (const std::int64_t number : numbers) {
        if (number >= seeZip64)
            appendNumber<std::int64_t>(data, number);
    }
    return data.empty() ? "" : extraField(zip64Field, data);
}

/// The fields that a local header and a directory entry share.
void appendDescription(std::string &out, const Entry &entry, std::size_t extraBytes)
{
    constexpr std::uint16_t nameIsUtf8 = 0x800;
    constexpr std::uint16_t firstOfJanuary1980 = 0x21;
    appendNumber<std::uint16_t>(out, std::max(entry.size, entry.offset) >= seeZip64 ? zip64Version : 20);
    appendNumber<std::uint16_t>(out, nameIsUtf8);
    out.append(4, '\0'); // Stored, at midnight.
    appendNumber<std::uint16_t>(out, firstOfJanuary1980);
    appendNumber<std::uint32_t>(out, entry.crc);
    appendNumber<std::uint32_t>(out, std::min(entry.size, seeZip64));
    appendNumber<std::uint32_t>(out, std::min(entry.size, seeZip64));
    appendNumber<std::uint16_t>(out, entry.name.size());
    appendNumber<std::uint16_t>(out, extraBytes);
}

std::string localHeader(const Entry &entry)
{
    constexpr std::uint16_t torchPaddingField = 0x4246;
    std::string extra = zip64Extra({entry.size, entry.size});
    const std::int64_t end = entry.offset + localHeaderBytes + std::ssize(entry.name) + std::ssize(extra) + 4;
    extra += extraField(torchPaddingField, std::string((alignment - end % alignment) % alignment, 'Z'));
    std::string header(localSignature);
    appendDescription(header, entry, extra.size());
    return header.append(entry.name).append(extra);
}

void appendDirectoryEntry(std::string &out, const Entry &entry)
{
    const std::string extra = zip64Extra({entry.size, entry.size, entry.offset});
    out += entrySignature;
    appendNumber<std::uint16_t>(out, zip64Version);
    appendDescription(out, entry, extra.size());
    out.append(10, '\0'); // No comment, disk number or attributes.
    appendNumber<std::uint32_t>(out, std::min(entry.offset, seeZip64));
    out.append(entry.name).append(extra);
}

std::string endRecords(std::int64_t count, std::int64_t offset, std::int64_t size)
{
    std::string out;
    if (count >= 0xffff || std::max(offset, size) >= seeZip64) {
        out += end64Signature;
        appendNumber<std::int64_t>(out, end64Bytes - 12);
        appendNumber<std::uint16_t>(out, zip64Version);
        appendNumber<std::uint16_t>(out, zip64Version);
        out.append(8, '\0'); // Disk numbers.
        for (const std::int64_t number : {count, count, size, offset})
            appendNumber<std::int64_t>(out, number);
        out.append(locatorSignature).append(4, '\0');
        appendNumber<std::int64_t>(out, offset + size);
        appendNumber<std::uint32_t>(out, 1);
    }
    out.append(endSignature).append(4, '\0');
    appendNumber<std::uint16_t>(out, std::min<std::int64_t>(count, 0xffff));
    appendNumber<std::uint16_t>(out, std::min<std::int64_t>(count, 0xffff));
    appendNumber<std::uint32_t>(out, std::min(size, seeZip64));
    appendNumber<std::uint32_t>(out, std::min(offset, seeZip64));
    return out.append(2, '\0');
}

/// `tensorCrc` steps through those of the members' tensors. Returns the archive's length.
std::int64_t writeRecords(const std::vector<NewZipMember> &members, std::vector<Entry> &entries,
                          std::vector<std::uint32_t>::const_iterator &tensorCrc, ZipRange body,
                          OutputFile &file)
{
    std::string directory;
    for (std::size_t i = 0; i < members.size(); ++i) {
        Entry &entry = entries[i];
        if (const TensorPtr &tensor = members[i].tensor)
            entry.crc = crc32_combine(entry.crc, *tensorCrc++, tensor->bytes());
        file.write(body.offset + entry.offset, localHeader(entry) + members[i].bytes);
        appendDirectoryEntry(directory, entry);
    }
    directory += endRecords(std::ssize(members), body.length, std::ssize(directory));
    file.write(body.offset + body.length, directory);
    return body.length + std::ssize(directory);
}

} // namespace

void writeZip(const std::vector<NewZipMember> &members, OutputFile &file)
{
    writeZips({&members, 1}, file);
}

std::vector<ZipRange> writeZips(std::span<const std::vector<NewZipMember>> archives, OutputFile &file)
{
    std::vector<std::vector<Entry>> entries(archives.size());
    std::vector<ZipRange> ranges;
    std::vector<Placement> placements;
    std::int64_t base = 0;
    for (std::size_t at = 0; at < archives.size(); ++at) {
        std::int64_t end = 0;
        std::string directory;
        for (const auto &[name, bytes, tensor, key] : archives[at]) {
            const Entry entry{name, end, std::ssize(bytes) + (tensor ? tensor->bytes() : 0),
                              libdeflate_crc32(0, bytes.data(), bytes.size())};
            const std::int64_t start = end + std::ssize(localHeader(entry));
            if (tensor)
                placements.push_back({key, tensor, checkedAdd(base, start + std::ssize(bytes))});
            end = checkedAdd(start, entry.size);
            entries[at].push_back(entry);
            // Only for its length, which the checksums do not change.
            if (at + 1 < archives.size())
                appendDirectoryEntry(directory, entry);
        }
        ranges.push_back({base, end});
        directory += endRecords(std::ssize(archives[at]), end, std::ssize(directory));
        base =
            checkedAdd(checkedAdd(base, end), std::ssize(directory) + alignment - 1) / alignment * alignment;
    }

    const std::vector<std::uint32_t> crcs = file.writeTensors(placements, OutputFile::Checksums::Crc32);
    auto tensorCrc = crcs.begin();
    for (std::size_t at = 0; at < archives.size(); ++at)
        ranges[at].length = writeRecords(archives[at], entries[at], tensorCrc, ranges[at], file);
    return ranges;
}

} // namespace tensorgraft
