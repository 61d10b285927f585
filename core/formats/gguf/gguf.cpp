// "GGUF", u32 version, the counts of tensors and of pairs, the pairs (string, u32 type, value), the tensors
// (string, u32 rank, sizes with the fastest axis first, u32 type, u64 offset), padding, and the data, from
// which the offsets count. A string is a length and UTF-8. Counts, lengths and sizes are u64, or u32 in
// version 1. The version shows the byte order.
#include "core/formats/gguf/gguf.h"

#include "core/base/checked.h"
#include "core/base/json.h"
#include "core/base/text.h"
#include "core/formats/containers/field_reader.h"
#include "core/formats/containers/little_endian.h"
#include "core/formats/gguf/entries.h"
#include "core/formats/gguf/tensor_types.h"
#include "core/formats/gguf/writer.h"

#include <fmt/core.h>

#include <filesystem>

namespace tensorgraft {
namespace {

constexpr std::string_view magic = "GGUF";
constexpr std::int64_t maxEntries = 1'000'000;
/// A vocabulary is only counted.
constexpr std::int64_t longestArrayShown = 256;
constexpr int maxArrayDepth = 8;

using gguf::ValueType;

struct Part {
    Value pairs = Value::Map();
    std::vector<Child> tensors;
    ByteSourcePtr bytes;

    std::int64_t integer(std::string_view name, std::int64_t otherwise) const
    {
        const Value *value = pairs.find(name);
        if (value && !value->isInteger())
            throw Error(fmt::format("'{}' must be a whole number, and is {}", name, describe(*value)));
        return value ? value->asInteger() : otherwise;
    }
};

class PartReader {
public:
    PartReader(const ByteSourcePtr &bytes, const Context &context)
        : m_order(bytes->size() >= 8 && bytes->readText(4, 1)[0] == 0 ? ByteOrder::Big : ByteOrder::Little),
          m_in(bytes, m_order, context)
    {
    }

    /// `entries`, if given, gets the pairs whole.
    Part read(gguf::Entries *entries = nullptr)
    {
        if (m_in.text(magic.size()) != magic)
            throw Error("it is not a GGUF file");
        m_version = m_in.number<std::uint32_t>();
        if (m_version < 1 || m_version > 3)
            throw Error(fmt::format("it is GGUF version {}, and versions 1 to 3 can be read", m_version));
        const std::int64_t tensorCount = readCount("tensors", maxEntries);
        const std::int64_t pairCount = readCount("metadata entries", maxEntries);
        Value::Map pairs;
        for (std::int64_t i = 0; i < pairCount; ++i) {
            std::string name = readString();
            gguf::Entry entry{name, readType()};
            m_copy = entries ? &entry.bytes : nullptr;
            pairs.push_back({std::move(name), readValue(entry.type, 0)});
            m_copy = nullptr;
            if (entries)
                entries->set(std::move(entry));
        }
        Part part{.pairs = std::move(pairs), .bytes = m_in.source()};
        part.tensors = readTensors(tensorCount, part.integer("general.alignment", 32));
        return part;
    }

private:
    struct Record {
        std::string name;
        Shape shape;
        std::uint32_t type = 0;
        std::int64_t offset = 0;
    };

    template <typename Number>
    Number copied(Number number)
    {
        if (m_copy)
            appendNumber<Number>(*m_copy, number);
        return number;
    }

    template <typename Number>
    Number readNumber()
    {
        return copied(m_in.number<Number>());
    }

    std::int64_t readSize()
    {
        return copied<std::int64_t>(m_version == 1 ? m_in.number<std::uint32_t>()
                                                   : m_in.number<std::int64_t>());
    }

    std::string readString()
    {
        std::string text = m_in.text(readSize());
        if (m_copy)
            *m_copy += text;
        return text;
    }

    ValueType readType()
    {
        const auto type = readNumber<std::uint32_t>();
        if (type > static_cast<std::uint32_t>(ValueType::F64))
            throw Error(
                fmt::format("the value before offset {} has the unknown type {}", m_in.position(), type));
        return static_cast<ValueType>(type);
    }

    std::int64_t readCount(std::string_view things, std::int64_t limit)
    {
        const std::int64_t count = readSize();
        if (count < 0 || count > m_in.remaining()) {
            throw Error(fmt::format("it claims {} {} in {}, so it is cut off or damaged",
                                    std::uint64_t(count), things, counted(m_in.remaining(), "byte")));
        }
        if (count > limit)
            throw Error(fmt::format("it has {} {}, over the limit of {}", count, things, limit));
        return count;
    }

    Value readValue(ValueType type, int depth)
    {
        using enum ValueType;
        switch (type) {
        case U8: return readNumber<std::uint8_t>();
        case I8: return readNumber<std::int8_t>();
        case U16: return readNumber<std::uint16_t>();
        case I16: return readNumber<std::int16_t>();
        case U32: return readNumber<std::uint32_t>();
        case I32: return readNumber<std::int32_t>();
        case F32: return double{readNumber<float>()};
        case Bool: return readNumber<std::uint8_t>() != 0;
        case String: return readString();
        case Array: break;
        case U64: {
            const auto number = readNumber<std::uint64_t>();
            return number >> 63U ? Value(std::to_string(number)) : Value(number);
        }
        case I64: return readNumber<std::int64_t>();
        case F64: return readNumber<double>();
        }
        return readArray(depth + 1);
    }

    Value readArray(int depth)
    {
        if (depth > maxArrayDepth)
            throw Error(fmt::format("its metadata nests more than {} deep", maxArrayDepth));
        const ValueType type = readType();
        const std::int64_t count = readCount("array items", 100 * maxEntries);
        const bool isShown = count <= longestArrayShown && (m_itemsShown += count) <= maxEntries;
        Value::List items;
        for (std::int64_t i = 0; i < count; ++i) {
            Value item = readValue(type, depth);
            if (isShown)
                items.push_back(std::move(item));
        }
        return isShown ? Value(std::move(items)) : Value("<" + counted(count, "item") + ">");
    }

    Record readRecord()
    {
        Record record{readString()};
        const auto rank = m_in.number<std::uint32_t>();
        if (rank > maxRank)
            throw Error(fmt::format("tensor '{}' claims {} axes", printable(record.name), rank));
        record.shape.resize(rank);
        std::generate(record.shape.rbegin(), record.shape.rend(), [this] { return readSize(); });
        record.type = m_in.number<std::uint32_t>();
        record.offset = m_in.number<std::int64_t>();
        return record;
    }

    std::vector<Child> readTensors(std::int64_t count, std::int64_t alignment)
    {
        if (alignment <= 0 || alignment > 1 << 30)
            throw Error(fmt::format("it claims an alignment of {}", alignment));
        std::vector<Record> records;
        while (std::ssize(records) < count)
            records.push_back(readRecord());
        const std::int64_t data = (m_in.position() + alignment - 1) / alignment * alignment;
        std::vector<Child> tensors;
        for (Record &record : records) {
            const std::string what = fmt::format("tensor '{}'", printable(record.name));
            if (record.offset < 0 || record.offset % alignment != 0) {
                throw Error(fmt::format("{} has the offset {}, which does not fit the alignment of {}", what,
                                        record.offset, alignment));
            }
            tensors.push_back({{std::move(record.name)},
                               tensorNode(gguf::tensorAt(m_in.source(), checkedAdd(data, record.offset),
                                                         record.type, record.shape, m_order, what))});
        }
        return tensors;
    }

    ByteOrder m_order;
    FieldReader m_in;
    std::uint32_t m_version = 0;
    std::int64_t m_itemsShown = 0;
    /// While set, it gets what is read, as Entry::bytes has it.
    std::string *m_copy = nullptr;
};

std::string partSuffix(std::int64_t index, std::int64_t count)
{
    return fmt::format("-{:05}-of-{:05}.gguf", index + 1, count);
}

Part readSibling(const Input &input, const std::string &name, std::int64_t index, std::int64_t count)
{
    if (!input.folder->hasFile(name))
        throw Error(
            fmt::format("the shard '{}', part {} of {}, is missing", printable(name), index + 1, count));
    const FilePtr file = input.folder->open(name);
    try {
        Part part = PartReader(file, input.context).read();
        if (part.integer("split.no", index) != index || part.integer("split.count", count) != count)
            throw Error(fmt::format("it is not part {} of {}, as its name says", index + 1, count));
        return part;
    } catch (const FileError &) {
        throw;
    } catch (const Error &error) {
        throw FileError(file->name(), error.what());
    }
}

/// The first part has the model's metadata.
Part joinParts(const Input &input, Part opened, Contents &contents)
{
    const std::int64_t count = opened.integer("split.count", 1);
    const std::int64_t index = opened.integer("split.no", 0);
    if (count <= 1)
        return opened;
    if (count > 0xffff || index < 0 || index >= count)
        throw Error(fmt::format("it claims to be number {} of {} parts", index, count));
    std::string stem = std::filesystem::path(input.path).filename();
    if (!stem.ends_with(partSuffix(index, count))) {
        contents.problem(
            "partial", fmt::format("it is only part {} of {}; the others are found when its name ends in {}",
                                   index + 1, count, partSuffix(index, count)));
        return opened;
    }
    stem.resize(stem.size() - partSuffix(index, count).size());
    Part whole = readSibling(input, stem + partSuffix(0, count), 0, count);
    for (std::int64_t i = 1; i < count; ++i) {
        Part part = readSibling(input, stem + partSuffix(i, count), i, count);
        std::ranges::move(part.tensors, std::back_inserter(whole.tensors));
    }
    const std::int64_t found = std::ssize(whole.tensors);
    if (const std::int64_t expected = whole.integer("split.tensors.count", found); expected != found)
        throw Error(fmt::format("its parts hold {}, and should hold {}", counted(found, "tensor"), expected));
    return whole;
}

Contents read(const Input &input)
{
    Contents contents{.format = "gguf", .nests = false};
    Part whole = joinParts(input, PartReader(input.bytes, input.context).read(), contents);
    const auto readEntries = [bytes = whole.bytes] {
        const auto entries = std::make_shared<gguf::Entries>();
        PartReader(bytes, {}).read(entries.get());
        return entries;
    };
    contents.tree = mapNode(std::move(whole.tensors), gguf::nativeEntries(readEntries));
    for (const auto &[name, value] : whole.pairs.asMap())
        contents.metadata.emplace_back(name, value.isText() ? value.asText() : toJson(value));
    return contents;
}

} // namespace

std::optional<std::string> firstGgufPart(std::string path)
{
    constexpr std::string_view first = "-00001-of-";
    const std::size_t at = path.size() - partSuffix(0, 1).size();
    if (at > path.size() || !path.ends_with(".gguf") || path.compare(at + 6, 4, "-of-") != 0 ||
        path.compare(at, first.size(), first) == 0)
        return std::nullopt;
    return path.replace(at, first.size(), first);
}

Format ggufFormat()
{
    return {.name = "gguf",
            .recognises = [](const Input &input) { return input.head.starts_with(magic); },
            .read = read,
            .extensions = {".gguf"},
            .nests = false,
            .holdsMetadata = true,
            .check = gguf::check,
            .holds = gguf::holds,
            .write = gguf::write};
}

} // namespace tensorgraft
