#include "core/formats/safetensors/header.h"

#include "core/base/key_index.h"
#include "core/base/text.h"
#include "core/formats/containers/little_endian.h"
#include "core/formats/input_checks.h"
#include "core/tensor/stored.h"

#include <fmt/core.h>
#include <simdjson.h>

#include <algorithm>

namespace tensorgraft::safetensors {
namespace {

using Json = simdjson::simdjson_result<simdjson::dom::element>;

struct Entry {
    std::string_view name;
    TensorPtr tensor;
    std::int64_t begin = 0;
    std::int64_t end = 0;
};

/// The parser's own index, as large as the text, goes before the tensors are made.
Json parseInto(simdjson::dom::document &document, const std::string &text)
{
    simdjson::dom::parser parser;
    return parser.parse_into_document(document, text);
}

template <typename Type>
Type require(const Json &json, std::string_view complaint)
{
    Type value{};
    if (json.get(value) != simdjson::SUCCESS)
        throw Error(std::string(complaint));
    return value;
}

std::vector<std::int64_t> integers(const Json &json, std::string_view complaint)
{
    std::vector<std::int64_t> numbers;
    for (simdjson::dom::element item : require<simdjson::dom::array>(json, complaint))
        numbers.push_back(require<std::int64_t>(Json(simdjson::dom::element(item)), complaint));
    return numbers;
}

Entry readEntry(std::string_view name, simdjson::dom::element json, const ByteSourcePtr &bytes,
                std::int64_t dataStart)
{
    const auto dtypeCode = require<std::string_view>(json["dtype"], "it has no dtype");
    const auto *known = std::ranges::find(dtypes, dtypeCode, &std::pair<std::string_view, DType>::first);
    if (known == dtypes.end())
        throw Error(fmt::format("its dtype '{}' is unknown", dtypeCode));
    const DType dtype = known->second;
    Shape shape = integers(json["shape"], "its shape is not a list of whole numbers");
    const auto range = integers(json["data_offsets"], "its data_offsets are not whole numbers");
    if (range.size() != 2 || range[0] < 0 || range[1] < range[0])
        throw Error(fmt::format("its data_offsets {} are not a range", formatShape(range)));

    const std::int64_t count = elementCount(shape);
    if (count * bitsOf(dtype) % 8 != 0)
        throw Error(fmt::format("{} {} does not fill whole bytes", dtypeCode, formatShape(shape)));
    if (bytesOf(dtype, count) != range[1] - range[0]) {
        throw Error(fmt::format("{} {} needs {} bytes, but its data_offsets span {}", dtypeCode,
                                formatShape(shape), bytesOf(dtype, count), range[1] - range[0]));
    }
    const std::string what = "tensor '" + std::string(name) + "'";
    return {name, rawTensor(bytes, checkedAdd(dataStart, range[0]), dtype, std::move(shape), what), range[0],
            range[1]};
}

Metadata readMetadata(simdjson::dom::element json)
{
    constexpr std::string_view complaint = "its __metadata__ is not a map from text to text";
    Metadata metadata;
    if (json.is_null())
        return metadata;
    for (const auto field : require<simdjson::dom::object>(Json(simdjson::dom::element(json)), complaint)) {
        metadata.emplace_back(
            field.key, require<std::string_view>(Json(simdjson::dom::element(field.value)), complaint));
    }
    return metadata;
}

void requireExactTiling(std::vector<Entry> entries, std::int64_t dataBytes)
{
    std::ranges::sort(entries, {}, [](const Entry &entry) { return std::pair(entry.begin, entry.end); });
    std::int64_t covered = 0;
    for (const Entry &entry : entries) {
        if (entry.begin != covered) {
            throw Error(fmt::format("tensor '{}' starts at {} instead of {}, so it {}", entry.name,
                                    entry.begin, covered,
                                    entry.begin < covered ? "overlaps another" : "leaves a gap"));
        }
        covered = entry.end;
    }
    if (covered != dataBytes)
        throw Error(fmt::format("its last tensor is followed by {}, so the file is damaged",
                                counted(dataBytes - covered, "stray byte")));
}

} // namespace

Contents read(const ByteSourcePtr &bytes)
{
    const auto declared = numberAt<std::uint64_t>(bytes->readText(0, 8), 0);
    if (declared > maxHeaderBytes)
        throw Error(
            fmt::format("its header claims {} bytes, over the limit of {}", declared, maxHeaderBytes));
    const auto headerBytes = static_cast<std::int64_t>(declared);
    bytes->requireRange(8, headerBytes, "the header");

    simdjson::dom::document document;
    const Json header = parseInto(document, bytes->readText(8, headerBytes));
    if (header.error() != simdjson::SUCCESS)
        throw Error(
            fmt::format("its header is not valid JSON ({})", simdjson::error_message(header.error())));

    Contents contents{.format = "safetensors", .nests = false, .orderHasMeaning = false};
    std::vector<Entry> entries;
    std::vector<std::string> repeated;
    const auto fields = require<simdjson::dom::object>(header, "its header is not a JSON object");
    KeyIndex positions(fields.size());
    entries.reserve(fields.size());
    for (const auto field : fields) {
        if (field.key == metadataKey) {
            contents.metadata = readMetadata(field.value);
            continue;
        }
        const Entry *earlier = positions.add(field.key, entries.size(), entries, &Entry::name);
        if (earlier)
            repeated.emplace_back(field.key);
        Entry &entry = earlier ? entries[earlier - entries.data()] : entries.emplace_back();
        try {
            entry = readEntry(field.key, field.value, bytes, 8 + headerBytes);
        } catch (const FileError &) {
            throw;
        } catch (const Error &error) {
            throw Error(fmt::format("tensor '{}': {}", field.key, error.what()));
        }
    }
    addProblem(contents, "duplicate_key",
               "its header repeats these names, and only the last of each is read; save it again",
               std::move(repeated));

    std::vector<Child> children;
    children.reserve(entries.size());
    for (Entry &entry : entries)
        children.push_back({{std::string(entry.name)}, tensorNode(std::move(entry.tensor))});
    requireExactTiling(std::move(entries), bytes->size() - 8 - headerBytes);
    contents.tree = mapNode(std::move(children));
    return contents;
}

} // namespace tensorgraft::safetensors
