// Four bits: `weight` holds two codes in a byte, the first in the high half, in any dtype. `weight.absmax`
// scales each block of the flattened weight, and may itself be codes of a byte. A tensor of JSON has the
// rest. LLM.int8: `weight` is int8, and `SCB` the largest magnitude of each row.

#include "core/model/encodings/finders.h"
#include "core/model/encodings/scales.h"
#include "core/ops/element_wise.h"
#include "core/tensor/cast.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

namespace tensorgraft::encodings {
namespace {

constexpr std::string_view stateInfix = ".quant_state.bitsandbytes__";

TensorPtr flat(const TensorPtr &tensor)
{
    return reshaped(tensor, {tensor->count()});
}

TensorPtr tableOf(const TensorPtr &table, std::int64_t size)
{
    if (table->count() != size || !isFloating(table->dtype()))
        throw Error(fmt::format("{} is no table of {} numbers", describe(*table), size));
    return table;
}

Decoder fourBitDecoder(Draft &draft)
{
    const Value state = draft.readJson("quant_state");
    const Shape shape = state.at("shape").asIntegers();
    const std::int64_t block = state.at("blocksize").asInteger();
    const DType dtype = parseDType(state.at("dtype").asText());
    const bool isNested = state.find("nested_blocksize") != nullptr;
    const std::int64_t nestedBlock = isNested ? state.at("nested_blocksize").asInteger() : 0;
    const double offset = isNested ? state.at("nested_offset").asNumber() : 0;
    if (!isFloating(dtype))
        throw Error(fmt::format("its quant_state gives the dtype {}", dtypeName(dtype)));
    for (const std::string_view name : {"shape", "blocksize", "dtype", "nested_blocksize"})
        draft.composite().settings.set(name, fieldOf(state, name));

    return [=](const Parts &parts) {
        TensorPtr scales = flat(parts.at("absmax"));
        if (isFloating(scales->dtype()) == isNested)
            throw Error(fmt::format("its quant_state does not describe an absmax of {}", describe(*scales)));
        if (isNested) {
            scales = decoded({.codes = scales,
                              .table = tableOf(parts.at("nested_quant_map"), 256),
                              .scales = flat(parts.at("nested_absmax")),
                              .block = {nestedBlock}});
            scales = elementWise(Function::Add, scales, offset);
        }
        const TensorPtr values = decoded(
            {.codes = unpackedRows(flat(parts.at("weight")), 4, elementCount(shape), Nibbles::HighFirst),
             .table = tableOf(parts.at("quant_map"), 16),
             .scales = scales,
             .block = {block}});
        return cast(reshaped(values, shape), dtype);
    };
}

/// `type` is empty for a weight that has lost its state.
void addFourBit(Search &search, const std::string &key, const std::string &type)
{
    Draft draft(search, key, type == "nf4" ? "NF4" : type == "fp4" ? "FP4" : "bitsandbytes 4-bit");
    draft.take("weight", key);
    for (const std::string name : {"absmax", "quant_map", "nested_absmax", "nested_quant_map"})
        draft.take(name, key + '.' + name);
    draft.take("quant_state", key + std::string(stateInfix) + type);
    if (!type.empty() && type != "nf4" && type != "fp4")
        draft.refuse(fmt::format("bitsandbytes' type '{}' is not known", type));
    draft.restoreOrientation();
    draft.finish([&] { return fourBitDecoder(draft); });
}

TensorPtr decodedInt8(const Parts &parts)
{
    const TensorPtr codes = parts.at("weight");
    const Shape &shape = shapeWithRank(*codes, 2);
    const TensorPtr scaled = decoded({.codes = codes,
                                      .scales = reshaped(parts.at("SCB"), {shape[0], 1}),
                                      .block = {std::max<std::int64_t>(shape[1], 1)}});
    return elementWise(Function::Multiply, scaled, 1.0 / 127);
}

void addInt8(Search &search, const std::string &key)
{
    Draft draft(search, key, "LLM.int8");
    draft.take("weight", key);
    draft.take("SCB", layerOf(key) + "SCB");
    const bool hasFormat = draft.take("weight_format", key + "_format");
    draft.restoreOrientation();
    draft.finish([&]() -> Decoder {
        // Older releases wrote the format as text, and could leave the weight in a GPU's tiles.
        const Item *format = hasFormat ? search.checkpoint().find(key + "_format") : nullptr;
        if (format && (format->isTensor() ? format->tensor()->hasData() &&
                                                draft.readNumbers("weight_format") != std::vector{0.0}
                                          : format->node->value != Value("row")))
            throw Error("its weight_format says that it lies in tiles for a GPU, not in rows");
        return decodedInt8;
    });
}

} // namespace

void findBitsandbytes(Search &search)
{
    search.forEachNarrow([&](const std::string &key, const Tensor &tensor) {
        if (const std::size_t at = key.rfind(stateInfix); at != std::string::npos)
            addFourBit(search, key.substr(0, at), key.substr(at + stateInfix.size()));
        else if (tensor.dtype() == DType::Int8 && leafOf(key) == "weight" &&
                 search.tensor(layerOf(key) + "SCB"))
            addInt8(search, key);
    });
    search.forEachNarrow([&](const std::string &key, const Tensor &tensor) {
        if (tensor.dtype() == DType::UInt8 && search.tensor(key + ".absmax"))
            addFourBit(search, key, {});
    });
}

} // namespace tensorgraft::encodings
