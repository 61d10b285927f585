// torchao's weights are tensor subclasses with inner tensors and attributes. In safetensors, the `qdata` of
// `layer.weight` is `layer._weight_qdata`, and the metadata has its class and attributes as JSON. In a pickle
// it is a call with the arguments (rebuild, class, (class, dtype, size, …), attributes).

#include "core/base/json.h"
#include "core/model/encodings/finders.h"
#include "core/model/encodings/scales.h"
#include "core/tensor/cast.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <utility>

namespace tensorgraft::encodings {
namespace {

struct Subclass {
    /// Without its module.
    std::string name;
    std::string dtype;
    /// Of an MXTensor.
    std::string elementType;
    Value block;
    bool isSwizzled = false;
};

/// Takes the inner tensors whose meaning is known; `prefix` and a name make a key.
void takeKnown(Draft &draft, const std::string &prefix)
{
    for (const std::string name : {"qdata", "scale", "zero_point", "per_tensor_scale", "act_quant_scale",
                                   "act_quant_zero_point", "act_per_tensor_scale"})
        draft.take(name, prefix + name);
    draft.take("input factor", prefix + "act_pre_scale");
}

/// The scales of a weight with one for each `group` of its rows' `qdata`.
TensorPtr groupScales(const Parts &parts, std::int64_t group, bool isSwizzled)
{
    const Shape counts = blockCounts(parts.at("qdata")->shape(), {group});
    const TensorPtr scales = parts.at("scale");
    if (!isSwizzled)
        return reshaped(scales, counts);
    return reshaped(unswizzled(scales, elementCount(counts, 0, counts.size() - 1), counts.back()), counts);
}

/// As float32.
Decoder wideDecoder(Composite &composite, const Subclass &subclass)
{
    const bool isSwizzled = subclass.isSwizzled;
    if (subclass.name == "Float8Tensor") {
        composite.encoding = "scaled float8";
        return [](const Parts &parts) {
            return decoded(
                placed({.codes = parts.at("qdata"), .scales = parts.at("scale")}, {.dividesEvenly = true}));
        };
    }
    if (subclass.name == "Int8Tensor" || subclass.name == "IntxUnpackedToInt8Tensor") {
        composite.encoding = "scaled int8";
        return [block = subclass.block.asIntegers()](const Parts &parts) {
            const Shape counts = blockCounts(parts.at("qdata")->shape(), block);
            const TensorPtr zeros = parts.find("zero_point");
            return decoded({.codes = parts.at("qdata"),
                            .scales = reshaped(parts.at("scale"), counts),
                            .zeros = zeros ? reshaped(zeros, counts) : nullptr,
                            .block = block});
        };
    }
    if (subclass.name == "NVFP4Tensor") {
        composite.encoding = "NVFP4";
        return [=, group = subclass.block.asInteger()](const Parts &parts) {
            const TensorPtr scales = groupScales(parts, group / 2, isSwizzled);
            return decodedFloat4(parts.at("qdata"), nvfp4Scales(scales, parts.find("per_tensor_scale")),
                                 group);
        };
    }
    if (subclass.name == "MXTensor" && subclass.elementType.starts_with("float4")) {
        composite.encoding = "MXFP4";
        return [=, group = subclass.block.asInteger()](const Parts &parts) {
            return decodedFloat4(parts.at("qdata"), scaleValues(groupScales(parts, group / 2, isSwizzled)),
                                 group);
        };
    }
    if (subclass.name == "MXTensor" && subclass.elementType.starts_with("float8")) {
        composite.encoding = "MXFP8";
        return [=, group = subclass.block.asInteger()](const Parts &parts) {
            return decoded({.codes = parts.at("qdata"),
                            .scales = scaleValues(groupScales(parts, group, isSwizzled)),
                            .block = {group}});
        };
    }
    throw Error(fmt::format("the layout of {} is read only by its own library", subclass.name));
}

Decoder decoderFor(Draft &draft, const Subclass &subclass)
{
    Composite &composite = draft.composite();
    composite.settings.set("class", subclass.name);
    composite.settings.set("block", subclass.block);
    composite.settings.set("dtype", subclass.dtype);
    composite.settings.set("swizzled", subclass.isSwizzled);
    const Decoder wide = wideDecoder(composite, subclass);
    const std::optional<DType> dtype = findDType(subclass.dtype);
    if (!dtype || !isFloating(*dtype))
        throw Error(fmt::format("its dtype '{}' is not a floating one", subclass.dtype));
    return [=](const Parts &parts) { return cast(wide(parts), *dtype); };
}

Subclass describedBy(const Value &description)
{
    const Value &data = fieldOf(description, "_data");
    const auto dtypeIn = [&](std::string_view name) { return textOf(fieldOf(fieldOf(data, name), "_data")); };
    return {.name = textOf(fieldOf(description, "_type")),
            .dtype = dtypeIn(data.find("dtype") ? "dtype" : "orig_dtype"),
            .elementType = dtypeIn("elem_dtype"),
            .block = fieldOf(data, "block_size"),
            .isSwizzled = fieldOf(data, "is_swizzled_scales") == Value(true)};
}

void addFlattened(Search &search, const std::string &data, bool isFirst)
{
    const std::string prefix = withoutSuffix(data, "qdata");
    const std::string key = layerOf(data) + withoutSuffix(leafOf(data).substr(1), "_qdata");
    // The metadata knows nothing of a component's prefix.
    const std::string name = key.substr(key.rfind('/') + 1);
    const std::string *description = search.metadata(name);
    if (!description && leafOf(key) != "weight")
        return;
    Draft draft(search, key, "torchao");
    takeKnown(draft, prefix);
    std::vector<std::string> unknown;
    for (const Item *item :
         leafOf(key) == "weight" ? search.startingWith(prefix) : std::vector<const Item *>()) {
        draft.take(item->key.substr(prefix.size()), item->key);
        unknown.push_back(item->key);
    }
    if (!description) {
        draft.finishRefused("the file has lost the metadata in which torchao describes it");
        return;
    }
    std::vector<std::string> &metadata = draft.composite().metadata;
    metadata = {name, "tensor_names"};
    // The entries of the plain tensors go with the list of names.
    for (const auto &[other, text] : isFirst ? search.checkpoint().contents().metadata : Metadata()) {
        if (text == R"({"_type": "Tensor"})")
            metadata.push_back(other);
    }
    draft.finish([&] {
        Decoder decoder = decoderFor(draft, describedBy(parseJson(*description)));
        if (!unknown.empty())
            throw Error(fmt::format("what {} does to it is not known", unknown[0]));
        return decoder;
    });
}

void addPickled(Search &search, const std::string &key)
{
    const std::string attributes = key + "/args/3/";
    const auto valueAt = [&](const std::string &place) {
        const Item *item = search.checkpoint().find(place);
        return item ? plainValue(*item->node) : Value();
    };
    // A class or a dtype shows as "<torch.bfloat16>".
    const auto nameAt = [&](const std::string &place) {
        const std::string text = textOf(valueAt(place));
        return text.ends_with('>') ? withoutSuffix(leafOf(text), ">") : std::string();
    };
    const std::string type = textOf(valueAt(key + "/args/1"));
    const bool isTorchao = type.starts_with("<torchao.");
    if (!isTorchao && !type.starts_with("<optimum.quanto."))
        return;
    Draft draft(search, key, isTorchao ? "torchao" : "quanto");
    draft.composite().settings.set("pickled", true);
    takeKnown(draft, attributes);
    const std::vector<const Item *> others = search.startingWith(key + '/');
    for (const bool wantsTensors : {true, false}) {
        for (const Item *item : others) {
            if (item->isTensor() == wantsTensors)
                draft.take(item->key.substr(key.size() + 1), item->key);
        }
    }
    draft.finish([&] {
        Decoder decoder =
            decoderFor(draft, {.name = nameAt(key + "/args/1"),
                               .dtype = nameAt(key + "/args/2/1"),
                               .elementType = nameAt(attributes + "elem_dtype"),
                               .block = valueAt(attributes + "block_size"),
                               .isSwizzled = valueAt(attributes + "is_swizzled_scales") == Value(true)});
        for (const Item *item : others) {
            if (item->isTensor())
                throw Error(fmt::format("what {} does to it is not known", item->key));
        }
        return decoder;
    });
}

} // namespace

void findTorchao(Search &search)
{
    bool isFirst = true;
    search.forEachNarrow([&](const std::string &key, const Tensor & /*tensor*/) {
        if (const std::size_t at = key.find("/args/3/"); at != std::string::npos)
            addPickled(search, key.substr(0, at));
        else if (key.ends_with("_qdata") && leafOf(key).starts_with('_') && leafOf(key) != "_qdata")
            addFlattened(search, key, std::exchange(isFirst, false));
    });
}

} // namespace tensorgraft::encodings
