// A manifest and a B+tree. Each is in an envelope: magic, u64 length, version, compression, body, CRC-32C.
// Integers are LEB128 unless sized, lists are stored column by column, and sorted strings as the length
// that each shares with the one before, and the rest. Both begin or go on with a table of files.
// - Manifest: id 16, kind, two limits, u8, compression (with an i32 level), files, and for each version its
//   generation, u8 height, and the root's file, offset and length.
// - Node: u8 height, files, keys. A leaf then has each value's length and kind, the file and offset of those
//   that lie in a file, and the others' bytes. An inner node has, before the keys' bytes, how much of each
//   key all keys of its child begin with; and after them each child's file, offset and length.
#include "core/formats/orbax/ocdbt.h"

#include "core/base/text.h"
#include "core/formats/containers/field_reader.h"
#include "core/formats/orbax/compression.h"

#include <fmt/core.h>

#include <unordered_map>

namespace tensorgraft::orbax {
namespace {

/// For the decompressed nodes and all that is made of them.
constexpr std::int64_t indexBudget = std::int64_t{1} << 30;
constexpr std::int64_t bytesPerEntry = 256;

using Column = std::vector<std::int64_t>;
using Entries = std::unordered_map<std::string, ByteSourcePtr>;

struct DataFile {
    std::string path;
    /// The part of the path that also prefixes the paths in a node read from this file.
    std::string base;
};

class IndexReader {
public:
    IndexReader(const Store &files, const Context &context) : m_files(files), m_context(context) {}

    Entries read()
    {
        try {
            readManifest();
        } catch (const FileError &) {
            throw;
        } catch (const Error &error) {
            throw Error(fmt::format("the OCDBT index in '{}': {}", printable(m_current), error.what()));
        }
        return std::move(m_entries);
    }

private:
    void spend(std::int64_t bytes)
    {
        if (bytes < 0 || bytes > m_budget)
            throw Error("it expands to more than 1 GiB");
        m_budget -= bytes;
    }

    const ByteSourcePtr &file(const std::string &path)
    {
        ByteSourcePtr &bytes = m_opened[path];
        if (!bytes)
            bytes = m_files(path);
        if (!bytes)
            throw Error(fmt::format("the file '{}' is missing", printable(path)));
        return bytes;
    }

    FieldReader unwrap(const ByteSourcePtr &envelope, std::string_view magic)
    {
        spend(envelope->size());
        FieldReader in(envelope);
        if (in.text(magic.size()) != magic)
            throw Error("it does not start as a manifest or a node does");
        if (const auto length = in.number<std::int64_t>(); length != envelope->size())
            throw Error(
                fmt::format("it has {} of {} bytes, so it is cut off or damaged", envelope->size(), length));
        const ByteSourcePtr checked = withoutChecksum(envelope, m_context);
        const std::int64_t version = in.varint();
        const std::int64_t compression = in.varint();
        if (version != 0 || compression < 0 || compression > 1)
            throw Error(fmt::format("version {} with compression {} cannot be read", version, compression));
        std::string body;
        const auto append = [&](const std::byte *bytes, std::int64_t length) {
            if (std::ssize(body) + length > FieldReader::maxTextBytes * 2)
                throw Error("a node expands to more than 200 MB");
            spend(length);
            body.append(reinterpret_cast<const char *>(bytes), length);
        };
        decompress(*subrange(checked, in.position(), checked->size() - in.position(), "a node"),
                   compression == 1 ? Compression::Zstd : Compression::None, append, m_context);
        return FieldReader(bytesInMemory(envelope->name(), std::move(body)));
    }

    std::int64_t readCount(FieldReader &in)
    {
        const std::int64_t count = in.varint();
        if (count < 0 || count > in.remaining())
            throw Error(fmt::format("it claims {} entries in {} bytes", count, in.remaining()));
        spend((count + 1) * bytesPerEntry);
        return count;
    }

    static Column readColumn(FieldReader &in, std::int64_t count)
    {
        Column column(std::max<std::int64_t>(count, 0));
        std::ranges::generate(column, [&] { return in.varint(); });
        return column;
    }

    std::string startOf(const std::string &text, std::int64_t length)
    {
        if (length < 0 || length > std::ssize(text))
            throw Error("a prefix is longer than its string");
        spend(length);
        return text.substr(0, length);
    }

    std::vector<std::string> readStrings(FieldReader &in, const Column &shared, const Column &rest)
    {
        std::vector<std::string> strings(rest.size());
        for (std::size_t i = 0; i < rest.size(); ++i)
            strings[i] = (i > 0 ? startOf(strings[i - 1], shared[i - 1]) : "") + in.text(rest[i]);
        return strings;
    }

    std::vector<DataFile> readFiles(FieldReader &in, const std::string &base)
    {
        const std::int64_t count = readCount(in);
        const Column shared = readColumn(in, count - 1);
        const Column rest = readColumn(in, count);
        const Column baseLengths = readColumn(in, count);
        const std::vector<std::string> paths = readStrings(in, shared, rest);
        std::vector<DataFile> files(count);
        for (std::int64_t i = 0; i < count; ++i) {
            spend(2 * std::ssize(base));
            files[i] = {base + paths[i], base + startOf(paths[i], baseLengths[i])};
        }
        return files;
    }

    static const DataFile &fileAt(const std::vector<DataFile> &files, std::int64_t index)
    {
        if (index < 0 || index >= std::ssize(files))
            throw Error(fmt::format("it refers to file {} of {}", index, files.size()));
        return files[index];
    }

    void readManifest()
    {
        FieldReader in = unwrap(file(m_current), ocdbtManifestMagic);
        in.skip(16, "the id");
        if (in.varint() != 0)
            throw Error("numbered manifests cannot be read");
        readColumn(in, 2);
        in.byte();
        in.skip(in.varint() == 1 ? 4 : 0, "the compression level");
        const std::vector<DataFile> files = readFiles(in, {});
        const std::int64_t versions = readCount(in);
        if (versions == 0)
            throw Error("it has no versions");
        readColumn(in, versions);
        const auto height = static_cast<std::uint8_t>(in.text(versions).back());
        const std::int64_t index = readColumn(in, versions).back();
        const std::int64_t offset = readColumn(in, versions).back();
        const std::int64_t length = readColumn(in, versions).back();
        // An empty tree has all ones there.
        if (length != -1)
            readNode(fileAt(files, index), offset, length, height, {});
    }

    void readNode(const DataFile &place, std::int64_t offset, std::int64_t length, int height,
                  const std::string &prefix)
    {
        const ByteSourcePtr envelope = subrange(file(place.path), offset, length, "a node of the index");
        m_current = place.path;
        FieldReader in = unwrap(envelope, ocdbtNodeMagic);
        if (in.byte() != height)
            throw Error("a node is not at the height that its parent gives");
        const std::vector<DataFile> files = readFiles(in, place.base);
        const std::int64_t count = readCount(in);
        const Column shared = readColumn(in, count - 1);
        const Column rest = readColumn(in, count);
        const Column common = readColumn(in, height > 0 ? count : 0);
        const std::vector<std::string> keys = readStrings(in, shared, rest);
        spend(count * std::ssize(prefix));
        if (height == 0) {
            readValues(in, files, prefix, keys);
            return;
        }
        const Column indices = readColumn(in, count);
        const Column offsets = readColumn(in, count);
        const Column lengths = readColumn(in, count);
        for (std::int64_t i = 0; i < count; ++i)
            readNode(fileAt(files, indices[i]), offsets[i], lengths[i], height - 1,
                     prefix + startOf(keys[i], common[i]));
    }

    void readValues(FieldReader &in, const std::vector<DataFile> &files, const std::string &prefix,
                    const std::vector<std::string> &keys)
    {
        const Column lengths = readColumn(in, std::ssize(keys));
        const Column kinds = readColumn(in, std::ssize(keys));
        const Column indices = readColumn(in, std::ranges::count(kinds, 1));
        const Column offsets = readColumn(in, std::ssize(indices));
        for (std::size_t i = 0, inFile = 0; i < keys.size(); ++i) {
            const std::string key = prefix + keys[i];
            const std::string what = "'" + printable(key) + "'";
            if (kinds[i] == 1) {
                m_entries[key] =
                    subrange(file(fileAt(files, indices[inFile]).path), offsets[inFile], lengths[i], what);
                ++inFile;
            } else if (kinds[i] == 0) {
                m_entries[key] = subrange(in.source(), in.position(), lengths[i], what);
                in.skip(lengths[i], what);
            } else {
                throw Error(fmt::format("{} is of the unknown kind {}", what, kinds[i]));
            }
        }
    }

    const Store &m_files;
    const Context &m_context;
    std::string m_current = ocdbtManifest;
    std::int64_t m_budget = indexBudget;
    Entries m_opened;
    Entries m_entries;
};

} // namespace

Store ocdbtStore(const Store &files, const Context &context)
{
    return [entries = std::make_shared<const Entries>(IndexReader(files, context).read())](
               const std::string &path) {
        const auto found = entries->find(path);
        return found == entries->end() ? nullptr : found->second;
    };
}

} // namespace tensorgraft::orbax
