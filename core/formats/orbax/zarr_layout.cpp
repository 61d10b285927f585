#include "core/formats/orbax/zarr_layout.h"

#include "core/base/text.h"
#include "core/formats/flax/serialization.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace tensorgraft::orbax {
namespace {

std::string textOr(const Value *map, std::string_view name, const char *otherwise)
{
    const Value *value = map ? map->find(name) : nullptr;
    return value ? value->asText() : otherwise;
}

/// "<f4" as "float32". TensorStore gives the types that NumPy lacks by name.
std::string numpyName(const std::string &code)
{
    const std::int64_t bytes =
        code.size() > 2 && code.size() < 5 ? parseInteger(code.substr(2)).value_or(0) : 0;
    if (bytes <= 0 || code.find_first_of("<>|") != 0)
        return code;
    switch (code[1]) {
    case 'b': return bytes == 1 ? "bool" : code;
    case 'i': return fmt::format("int{}", 8 * bytes);
    case 'u': return fmt::format("uint{}", 8 * bytes);
    case 'f': return fmt::format("float{}", 8 * bytes);
    case 'c': return fmt::format("complex{}", 8 * bytes);
    default: return code;
    }
}

ZarrLayout startLayout(const Value &metadata, const Value &dtype, const Value &fileShape)
{
    ZarrLayout layout{.shape = metadata.at("shape").asIntegers(), .fileShape = fileShape.asIntegers()};
    layout.chunkShape = layout.fileShape;
    layout.axisOrder.resize(layout.shape.size());
    std::iota(layout.axisOrder.begin(), layout.axisOrder.end(), 0);
    layout.fill = metadata.find("fill_value") ? metadata.at("fill_value") : Value();
    const std::string name = dtype.isText() ? numpyName(dtype.asText()) : "record";
    layout.dtype = flax::dtypeOfNumpyName(name).value_or(DType::Opaque);
    if (layout.dtype == DType::Opaque)
        layout.obstacle = name.empty() ? "a type without a name" : name;
    return layout;
}

void setObstacle(ZarrLayout &layout, std::string_view codec)
{
    if (layout.obstacle.empty())
        layout.obstacle = fmt::format("{} in {}", dtypeName(layout.dtype), codec);
}

void setCompression(ZarrLayout &layout, const std::string &name)
{
    if (layout.compression != Compression::None || layout.hasChecksum)
        setObstacle(layout, name + " after another codec");
    else if (name == "zstd")
        layout.compression = Compression::Zstd;
    else if (name == "gzip" || name == "zlib")
        layout.compression = Compression::Deflate;
    else
        setObstacle(layout, name);
}

std::string codecName(const Value &codec)
{
    return codec.isText() ? codec.asText() : codec.at("name").asText();
}

void transpose(ZarrLayout &layout, const std::vector<std::int64_t> &order)
{
    const std::vector<std::size_t> before = layout.axisOrder;
    if (order.size() != before.size() ||
        !std::ranges::is_permutation(std::vector<std::size_t>(order.begin(), order.end()), before)) {
        throw Error(fmt::format("{} is not an order of its axes", formatShape(order)));
    }
    std::ranges::transform(order, layout.axisOrder.begin(), [&](std::int64_t axis) { return before[axis]; });
}

void applyCodecs(ZarrLayout &layout, const Value::List &codecs);

void shard(ZarrLayout &layout, const Value &settings)
{
    layout.chunkShape = settings.at("chunk_shape").asIntegers();
    layout.sharding = {.isIndexAtEnd = textOr(&settings, "index_location", "end") == "end"};
    for (const Value &codec : settings.at("index_codecs").asList()) {
        if (codecName(codec) == "crc32c" && !layout.sharding->hasChecksum)
            layout.sharding->hasChecksum = true;
        else if (codecName(codec) != "bytes" ||
                 textOr(codec.find("configuration"), "endian", "little") != "little")
            setObstacle(layout, "shards with an unusual index");
    }
    applyCodecs(layout, settings.at("codecs").asList());
}

void applyCodecs(ZarrLayout &layout, const Value::List &codecs)
{
    for (const Value &codec : codecs) {
        const std::string name = codecName(codec);
        if (name == "sharding_indexed" && codecs.size() == 1 && !layout.sharding)
            shard(layout, codec.at("configuration"));
        else if (name == "transpose")
            transpose(layout, codec.at("configuration").at("order").asIntegers());
        else if (name == "bytes" && textOr(codec.find("configuration"), "endian", "little") == "big")
            layout.byteOrder = ByteOrder::Big;
        else if (name == "crc32c" && !layout.hasChecksum)
            layout.hasChecksum = true;
        else if (name != "bytes")
            setCompression(layout, name);
    }
}

bool hasItems(const Value &metadata, std::string_view name)
{
    const Value *list = metadata.find(name);
    return list && !list->isNull() && !list->asList().empty();
}

} // namespace

std::string ZarrLayout::fileName(const Shape &position) const
{
    std::string name = namePrefix;
    for (const std::int64_t index : position)
        name += (name.empty() ? "" : separator) + std::to_string(index);
    return name.empty() ? "0" : name;
}

ZarrLayout zarr2Layout(const Value &metadata)
{
    const Value &dtype = metadata.at("dtype");
    ZarrLayout layout = startLayout(metadata, dtype, metadata.at("chunks"));
    layout.separator = textOr(&metadata, "dimension_separator", ".");
    if (dtype.isText() && dtype.asText().starts_with('>'))
        layout.byteOrder = ByteOrder::Big;
    if (textOr(&metadata, "order", "C") == "F")
        std::ranges::reverse(layout.axisOrder);
    if (const Value &compressor = metadata.at("compressor"); !compressor.isNull())
        setCompression(layout, compressor.at("id").asText());
    if (hasItems(metadata, "filters"))
        setObstacle(layout, "zarr filters");
    return layout;
}

ZarrLayout zarr3Layout(const Value &metadata)
{
    ZarrLayout layout = startLayout(metadata, metadata.at("data_type"),
                                    metadata.at("chunk_grid").at("configuration").at("chunk_shape"));
    const Value &naming = metadata.at("chunk_key_encoding");
    const bool namesAsVersion2 = codecName(naming) == "v2";
    layout.namePrefix = namesAsVersion2 ? "" : "c";
    layout.separator = textOr(naming.find("configuration"), "separator", namesAsVersion2 ? "." : "/");
    applyCodecs(layout, metadata.at("codecs").asList());
    if (hasItems(metadata, "storage_transformers") || (!namesAsVersion2 && codecName(naming) != "default"))
        setObstacle(layout, "unusual storage");
    return layout;
}

} // namespace tensorgraft::orbax
