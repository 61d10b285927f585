#include "core/formats/safetensors/safetensors.h"

#include "core/base/json.h"
#include "core/base/text.h"
#include "core/formats/containers/little_endian.h"
#include "core/formats/output_checks.h"
#include "core/formats/output_file.h"
#include "core/formats/safetensors/header.h"
#include "core/quantize/float8_blocks.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

using namespace safetensors;

bool recognises(const Input &input)
{
    if (input.head.size() <= 8)
        return false;
    const std::string_view json = trimmed(std::string_view(input.head).substr(8));
    // An absurd length counts only where the rest leaves no doubt.
    const bool isLength = numberAt<std::uint64_t>(input.head, 0) >> 40U == 0;
    if (isLength)
        return json.starts_with('{');
    return json.starts_with("{\"") && !isUtf8(input.head.substr(0, 8)) &&
           json.find("\"data_offsets\"") != std::string_view::npos;
}

/// Empty when the format has no such dtype. Torch's pairs of four-bit floats are stored as single ones.
std::string_view dtypeCodeOf(const Tensor &tensor)
{
    const bool isPairs = tensor.dtype() == DType::Float4E2M1FNx2 && tensor.rank() > 0;
    for (const auto &[code, dtype] : dtypes) {
        if (dtype == (isPairs ? DType::Float4E2M1FN : tensor.dtype()))
            return code;
    }
    return {};
}

struct Layout {
    /// With the length before it, and padded to a multiple of 8.
    std::string header;
    std::vector<Placement> placements;
};

/// The header keeps the order of the keys. The data has the widest dtypes first, which aligns every tensor.
Layout layOut(const Checkpoint &output)
{
    std::vector<Placement> placements;
    for (const Item &item : output.items()) {
        if (isTensorOfNumbers(*item.node))
            placements.push_back({item.key, item.tensor()});
    }
    std::int64_t end = 0;
    for (const int width : {64, 32, 16, 8}) {
        for (Placement &placement : placements) {
            if (std::clamp(bitsOf(placement.tensor->dtype()), 8, 64) == width)
                placement.offset = std::exchange(end, checkedAdd(end, placement.tensor->bytes()));
        }
    }

    // Older releases of transformers refuse a file without a `format`.
    Value::Map metadata;
    for (const auto &[name, text] : output.contents().metadata)
        metadata.push_back({name, text});
    if (std::ranges::find(metadata, "format", &Field::name) == metadata.end())
        metadata.push_back({"format", "pt"});
    std::string json = fmt::format(R"({{"{}":{})", metadataKey, toJson(metadata));
    for (const auto &[key, tensor, offset] : placements) {
        Shape shape = tensor->shape();
        if (tensor->dtype() == DType::Float4E2M1FNx2 && !shape.empty())
            shape.back() *= 2;
        std::string sizes = formatShape(shape);
        std::erase(sizes, ' ');
        json += fmt::format(R"(,{}:{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})", toJson(key),
                            dtypeCodeOf(*tensor), sizes, offset, offset + tensor->bytes());
    }
    json += '}';
    json.append((8 - json.size() % 8) % 8, ' ');

    Layout layout{.placements = std::move(placements)};
    appendNumber<std::uint64_t>(layout.header, json.size());
    layout.header += json;
    for (Placement &placement : layout.placements)
        placement.offset += std::ssize(layout.header);
    return layout;
}

/// Cheap, and never too small: an escape takes at most six bytes, and a number twenty-one.
std::int64_t mostHeaderBytes(const Checkpoint &output)
{
    std::int64_t bytes = 64;
    for (const auto &[name, text] : output.contents().metadata)
        bytes += 6 * (std::ssize(name) + std::ssize(text)) + 8;
    for (const Item &item : output.items())
        bytes +=
            item.isTensor() ? 6 * std::ssize(item.key) + 21 * std::ssize(item.tensor()->shape()) + 100 : 0;
    return bytes;
}

Diagnostics checkFile(const Checkpoint &shard)
{
    if (mostHeaderBytes(shard) <= maxHeaderBytes)
        return {};
    const std::int64_t bytes = std::ssize(layOut(shard).header) - 8;
    if (bytes <= maxHeaderBytes)
        return {};
    return {
        {Diagnostic::Severity::Problem, "unsupported",
         fmt::format(
             "the header would take {}, and safetensors allows {}; write a folder of smaller shards instead",
             formatBytes(bytes), formatBytes(maxHeaderBytes))}};
}

Diagnostics check(const Checkpoint &output)
{
    LossList losses = lossesOfTensorsOnly(output, "safetensors", isTensorOfNumbers);
    for (const Item &item : output.items()) {
        if (!isTensorOfNumbers(*item.node))
            continue;
        if (dtypeCodeOf(*item.tensor()).empty())
            addUnsupportedDType(losses, item.key, item.tensor()->dtype(), "safetensors");
        if (item.key == metadataKey || !isUtf8(item.key))
            losses.unsupported(item.key, "safetensors cannot have tensors of these names");
    }
    return losses.diagnostics();
}

void write(const Checkpoint &output, OutputFile &file)
{
    Layout layout = layOut(output);
    if (std::ssize(layout.header) - 8 > maxHeaderBytes)
        throw Error(checkFile(output).at(0).message);
    file.write(0, layout.header);
    // These lie before their weights in the file, but cost nothing once those are made.
    const auto isScales = [](const Placement &placement) { return isFloat8Scales(*placement.tensor); };
    std::vector<Placement> scales;
    std::ranges::copy_if(layout.placements, std::back_inserter(scales), isScales);
    std::erase_if(layout.placements, isScales);
    file.writeTensors(layout.placements);
    file.writeTensors(scales);
}

} // namespace

Format safetensorsFormat()
{
    return {.name = "safetensors",
            .recognises = recognises,
            .read = [](const Input &input) { return safetensors::read(input.bytes); },
            .extensions = {".safetensors"},
            .nests = false,
            .holdsMetadata = true,
            .check = check,
            .holds = isTensorOfNumbers,
            .checkFile = checkFile,
            .write = write};
}

} // namespace tensorgraft
