// The values of a bundle's index are protobufs: a header under the empty key, and under each other key an
// entry that says where a tensor lies in the data files. The entry of a tensor that was saved in slices only
// lists them, and each has an entry of its own. Strings are stored as all their lengths, a u32 CRC, and then
// their bytes.

#include "core/formats/tensorflow/bundle.h"

#include "core/base/text.h"
#include "core/formats/containers/protobuf.h"
#include "core/formats/containers/zip/checked_bytes.h"
#include "core/formats/distributed/tiling.h"

#include <fmt/core.h>

namespace tensorgraft::tensorflow {
namespace {

using namespace protobuf;

constexpr std::string_view objectGraphKey = "_CHECKPOINTABLE_OBJECT_GRAPH";
constexpr std::int64_t longestText = 4096;
constexpr std::int64_t stringType = 7;
/// The length of a slice that takes a whole axis.
constexpr std::int64_t wholeAxis = -1;

struct NumberedType {
    std::int64_t number;
    DType dtype;
    std::string_view storedAs;
};

/// Quantised integers come without their scales, so they are no plain numbers.
constexpr auto numberedTypes = std::to_array<NumberedType>({
    {1, DType::Float32},
    {2, DType::Float64},
    {3, DType::Int32},
    {4, DType::UInt8},
    {5, DType::Int16},
    {6, DType::Int8},
    {7, DType::Opaque, "string"},
    {8, DType::Complex64},
    {9, DType::Int64},
    {10, DType::Bool},
    {11, DType::Opaque, "qint8"},
    {12, DType::Opaque, "quint8"},
    {13, DType::Opaque, "qint32"},
    {14, DType::BFloat16},
    {15, DType::Opaque, "qint16"},
    {16, DType::Opaque, "quint16"},
    {17, DType::UInt16},
    {18, DType::Complex128},
    {19, DType::Float16},
    {21, DType::Opaque, "variant"},
    {22, DType::UInt32},
    {23, DType::UInt64},
    {24, DType::Float8E5M2},
    {25, DType::Float8E4M3FN},
    {26, DType::Float8E4M3FNUZ},
    {28, DType::Float8E5M2FNUZ},
});

struct BundleSlice {
    Shape starts;
    Shape lengths;
};

struct BundleEntry {
    std::int64_t type = 0;
    Shape shape;
    std::int64_t shard = 0;
    std::int64_t offset = 0;
    std::int64_t size = 0;
    std::uint32_t maskedCrc = 0;
    std::vector<BundleSlice> slices;
};

std::int64_t integerIn(FieldReader &in, Span message, int number, std::int64_t absent = 0)
{
    forEachField(in, message, [&](const WireField &field) {
        absent = field.holdsInteger(number) ? field.integer : absent;
    });
    return absent;
}

/// One field of each of the messages that repeat as `repeated`.
Shape integersIn(FieldReader &in, Span message, int repeated, int number, std::int64_t absent = 0)
{
    Shape integers;
    forEachField(in, message, [&](const WireField &field) {
        if (field.holdsBytes(repeated))
            integers.push_back(integerIn(in, field.span, number, absent));
    });
    return integers;
}

BundleEntry parseEntry(const std::string &message)
{
    FieldReader in(bytesInMemory("an entry of the index", message));
    BundleEntry entry;
    forEachField(in, {0, std::ssize(message)}, [&](const WireField &field) {
        if (field.holdsInteger(1))
            entry.type = field.integer;
        else if (field.holdsBytes(2))
            entry.shape = integersIn(in, field.span, 2, 1);
        else if (field.holdsInteger(3))
            entry.shard = field.integer;
        else if (field.holdsInteger(4))
            entry.offset = field.integer;
        else if (field.holdsInteger(5))
            entry.size = field.integer;
        else if (field.number == 6)
            forEachNumber(in, field, Wire::Fixed32, [&](std::int64_t bits) { entry.maskedCrc = bits; });
        else if (field.holdsBytes(7))
            entry.slices.push_back(
                {integersIn(in, field.span, 1, 1), integersIn(in, field.span, 1, 2, wholeAxis)});
    });
    return entry;
}

/// In as few bytes as hold it, big-endian, after one flipped bit for each byte.
void appendOrdered(std::string &key, std::int64_t number)
{
    const int bytes =
        static_cast<int>(std::bit_width(static_cast<std::uint64_t>(number < 0 ? ~number : number))) / 7 + 1;
    for (int i = 0; i < bytes; ++i) {
        const int flipped = 0xff00 >> std::clamp(bytes - 8 * i, 0, 8);
        key += static_cast<char>(number >> std::min(63, 8 * (bytes - 1 - i)) ^ flipped);
    }
}

/// TensorFlow's "ordered code" of zero, the name, the rank, and each start and length.
std::string keyOfSlice(const std::string &name, const BundleSlice &slice)
{
    std::string key(1, '\0');
    for (const char c : name) {
        key += c;
        if (c == '\0' || c == '\xff')
            key += static_cast<char>(~c);
    }
    key += {'\0', '\1', static_cast<char>(!slice.starts.empty())};
    if (!slice.starts.empty())
        key += static_cast<char>(slice.starts.size());
    for (std::size_t axis = 0; axis < slice.starts.size(); ++axis) {
        appendOrdered(key, slice.starts[axis]);
        appendOrdered(key, slice.lengths[axis]);
    }
    return key;
}

class BundleReader {
public:
    BundleReader(const SortedTable &index, const DataOpener &openData) : m_index(index), m_openData(openData)
    {
    }

    Bundle read()
    {
        readHeader();
        Bundle bundle;
        for (const auto &[key, message] : m_index) {
            if (key.empty() || key[0] == '\0')
                continue;
            try {
                const BundleEntry entry = parseEntry(message);
                if (key == objectGraphKey && entry.type == stringType)
                    bundle.objectGraph =
                        firstString(entry.slices.empty() ? entry : entryOf(key, entry.slices[0]));
                else
                    bundle.leaves[key] = leafOf(key, entry);
            } catch (const FileError &) {
                throw;
            } catch (const Error &error) {
                throw Error(fmt::format("'{}': {}", printable(key), error.what()));
            }
        }
        return bundle;
    }

private:
    void readHeader()
    {
        const auto header = m_index.find("");
        if (header == m_index.end())
            throw Error("it is a table without the header of a TensorFlow checkpoint");
        FieldReader in(bytesInMemory("the header of the index", header->second));
        const Span whole{0, in.remaining()};
        m_shardCount = integerIn(in, whole, 1);
        m_order = integerIn(in, whole, 2) == 1 ? ByteOrder::Big : ByteOrder::Little;
        for (const std::int64_t oldestReader : integersIn(in, whole, 3, 2)) {
            if (oldestReader > 1)
                throw Error(
                    fmt::format("it is a TensorFlow checkpoint of the newer version {}", oldestReader));
        }
    }

    const ByteSourcePtr &shardOf(const BundleEntry &entry, const std::string &what)
    {
        if (entry.shard < 0 || entry.shard >= m_shardCount)
            throw Error(fmt::format("it lies in data file {}, but there are {}", entry.shard, m_shardCount));
        ByteSourcePtr &shard = m_shards[entry.shard];
        if (!shard)
            shard = m_openData(entry.shard, m_shardCount);
        shard->requireRange(entry.offset, entry.size, what);
        return shard;
    }

    BundleEntry entryOf(const std::string &key, const BundleSlice &slice) const
    {
        const auto found = m_index.find(keyOfSlice(key, slice));
        if (found == m_index.end())
            throw Error(fmt::format("its slice at {} is missing", formatShape(slice.starts)));
        return parseEntry(found->second);
    }

    ByteSourcePtr firstString(const BundleEntry &entry)
    {
        const ByteSourcePtr stored =
            subrange(shardOf(entry, "a string"), entry.offset, entry.size, "a string");
        FieldReader in(stored);
        const std::int64_t length = in.varint();
        return subrange(stored, in.position() + 4, length, "a string");
    }

    NodePtr leafOf(const std::string &key, const BundleEntry &entry)
    {
        if (entry.type == stringType && entry.shape.empty() && entry.slices.empty() &&
            entry.size <= longestText) {
            const ByteSourcePtr string = firstString(entry);
            if (std::string text = string->readText(0, string->size()); isUtf8(text))
                return valueNode(std::move(text));
        }
        const auto *type = std::ranges::find(numberedTypes, entry.type, &NumberedType::number);
        if (type == numberedTypes.end() || type->dtype == DType::Opaque) {
            const std::string name = type == numberedTypes.end()
                                         ? fmt::format("TensorFlow type {}", entry.type)
                                         : std::string(type->storedAs);
            return tensorNode(shapeOnlyTensor(
                DType::Opaque, entry.shape,
                fmt::format("values of the type '{}' cannot be read as numbers", name), name));
        }
        if (entry.slices.empty())
            return tensorNode(stored(key, entry, type->dtype));
        if (elementCount(entry.shape) == 0)
            return tensorNode(tensorInMemory(type->dtype, entry.shape, ""));
        std::vector<StoredPiece> pieces;
        pieces.reserve(entry.slices.size());
        for (const BundleSlice &slice : entry.slices)
            pieces.push_back({slice.starts, stored(key, entryOf(key, slice), type->dtype)});
        return tensorNode(tiled(std::move(pieces), entry.shape));
    }

    TensorPtr stored(const std::string &key, const BundleEntry &entry, DType dtype)
    {
        if (const std::int64_t needed = bytesOf(dtype, elementCount(entry.shape)); needed != entry.size)
            throw Error(fmt::format("it needs {} bytes, but has {}", needed, entry.size));
        const std::string what = fmt::format("tensor '{}'", printable(key));
        MemberChecksum checksum{key, entry.size, unmaskedCrc(entry.maskedCrc), true, "tensor"};
        return rawTensor(checkedBytes(shardOf(entry, what), entry.offset, std::move(checksum), entry.size), 0,
                         dtype, entry.shape, what, m_order);
    }

    const SortedTable &m_index;
    const DataOpener &m_openData;
    std::int64_t m_shardCount = 0;
    ByteOrder m_order = ByteOrder::Little;
    std::map<std::int64_t, ByteSourcePtr> m_shards;
};

} // namespace

Bundle readBundle(const SortedTable &index, const DataOpener &openData)
{
    return BundleReader(index, openData).read();
}

} // namespace tensorgraft::tensorflow
