#include "core/formats/safetensors/safetensors.h"

#include "core/base/json.h"
#include "core/base/text.h"
#include "core/formats/containers/little_endian.h"
#include "core/formats/output_checks.h"
#include "core/formats/output_file.h"
#include "core/formats/safetensors/header.h"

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
    return isLength ? json.starts_with('{') : json.starts_with("{\"") && !isUtf8(input.head.substr(0, 8));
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
        if (item.isTensor() && item.tensor()->dtype() != DType::Opaque)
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

void requireHeaderWithinLimit(const Layout &layout)
{
    if (std::ssize(layout.header) - 8 > maxHeaderBytes) {
        throw Error(fmt::format("the header would take {}, and safetensors allows {}; write shards instead",
                                formatBytes(std::ssize(layout.header)), formatBytes(maxHeaderBytes)));
    }
}

Diagnostics check(const Checkpoint &output)
{
    LossList losses = lossesOfTensorsOnly(output, "safetensors");
    for (const Item &item : output.items()) {
        if (!item.isTensor() || item.tensor()->dtype() == DType::Opaque)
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
    const Layout layout = layOut(output);
    // Here and not in `check`, which sees all shards as one.
    requireHeaderWithinLimit(layout);
    file.write(0, layout.header);
    file.writeTensors(layout.placements);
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
            .write = write};
}

} // namespace tensorgraft
