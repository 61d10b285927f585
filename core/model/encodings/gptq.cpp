// Both have `scales` of [groups, out], and `qzeros` packed along out in int32. GPTQ's `qweight` is [in, out],
// packed along in; its first format stores each zero point less one. AWQ's is packed along out, with the even
// columns of each word before the odd ones, as are its zero points.

#include "core/base/checked.h"
#include "core/base/text.h"
#include "core/model/encodings/finders.h"
#include "core/model/encodings/scales.h"
#include "core/tensor/cast.h"
#include "core/tensor/stored.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace tensorgraft::encodings {
namespace {

TensorPtr transposed(const TensorPtr &matrix)
{
    return permuted(matrix, {1, 0});
}

TensorPtr wordsOf(const Parts &parts, std::string_view role)
{
    TensorPtr words = parts.at(role);
    if (words->dtype() != DType::Int32 || words->rank() != 2)
        throw Error(fmt::format("its {} is {}, not a matrix of int32", role, describe(*words)));
    return words;
}

TensorPtr finished(BlockScaled weight, const Parts &parts, const BlockRule &rule)
{
    const TensorPtr scales = parts.at("scales");
    shapeWithRank(*scales, 2);
    weight.scales = transposed(scales);
    weight = placed(weight, rule);
    // AWQ's layout for single vectors can pass for GPTQ in groups of eight.
    if (!rule.dividesEvenly && !weight.blockOfColumn && weight.block.back() < 16)
        throw Error("no config says how its qweight is packed");
    return cast(decoded(weight), productType(*scales));
}

/// [n, out / 8] words as [out, n] codes.
TensorPtr awqCodes(const TensorPtr &words)
{
    const std::int64_t length = words->shape()[0];
    const std::int64_t rows = words->shape()[1];
    const TensorPtr codes = unpackedRows(transposed(words), 4, checkedMultiply(length, 8));
    return reshaped(permuted(reshaped(codes, {rows, length, 2, 4}), {0, 3, 2, 1}),
                    {checkedMultiply(rows, 8), length});
}

/// Of the format that the config names, or else one that all its first zero points suggest: they lie in the
/// middle of the range for every symmetric weight.
int versionOf(const Draft &draft, const Context &context, int bits, const std::string &format)
{
    if (draft.scheme().method == "gptq")
        return format == "gptq_v2" ? 2 : 1;
    const TensorPtr zeros =
        unpackedRows(draft.parts().at("qzeros"), bits, draft.parts().at("scales")->shape()[1]);
    if (!zeros->hasData())
        return 0;
    const std::vector<float> first =
        readFloats(*zeros, 0, std::min<std::int64_t>(zeros->count(), 4096), context);
    for (const int version : {1, 2}) {
        if (std::ranges::count(first, static_cast<float>((1 << (bits - 1)) - 2 + version)) ==
            std::ssize(first))
            return version;
    }
    throw Error(
        "no config says whether its zero points are stored as gptq or as gptq_v2; open its whole folder");
}

Decoder gptqDecoder(Draft &draft, const Context &context, const std::string &format)
{
    const std::int64_t out = draft.parts().at("scales")->shape()[1];
    const std::int64_t zeroWords = wordsOf(draft.parts(), "qzeros")->shape()[1];
    std::vector<int> fitting = {2, 3, 4, 8};
    std::erase_if(fitting,
                  [&](int bits) { return blockCounts({checkedMultiply(out, bits)}, {32})[0] != zeroWords; });
    if (fitting.size() != 1)
        throw Error(fmt::format("{} words for {} zero points do not tell its bits", zeroWords, out));
    if (fieldOf(draft.scheme().config, "desc_act") == Value(true) && !draft.parts().find("g_idx"))
        throw Error("its config says that the columns are reordered, and its g_idx is missing");
    const int bits = fitting[0];
    const int version = versionOf(draft, context, bits, format);
    draft.composite().settings.set("bits", bits);
    draft.composite().settings.set("version", version);

    return [bits, version, rule = blockRuleOf(draft.scheme())](const Parts &parts) {
        const TensorPtr words = wordsOf(parts, "qweight");
        const TensorPtr order = parts.find("g_idx");
        const std::int64_t in = order ? order->count() : checkedMultiply(words->shape()[0], 32) / bits;
        TensorPtr zeros = unpackedRows(wordsOf(parts, "qzeros"), bits, words->shape()[1]);
        if (version == 1) {
            std::vector<float> next(1 << bits);
            std::iota(next.begin(), next.end() - 1, 1.0F);
            zeros = decoded(placed({.codes = zeros,
                                    .table = tensorInMemory(DType::Float32, {std::ssize(next)}, next.data()),
                                    .scales = constantTensor(DType::Float32, {}, 1)},
                                   {}));
        }
        return finished({.codes = unpackedRows(transposed(words), bits, in),
                         .zeros = transposed(zeros),
                         .blockOfColumn = order},
                        parts, rule);
    };
}

Decoder decoderFor(Draft &draft, const Context &context)
{
    const Scheme &scheme = draft.scheme();
    if (!scheme.method.empty() && scheme.method != "gptq" && scheme.method != "awq" &&
        scheme.method != "auto-round")
        throw Error(fmt::format("the quant_method '{}' is not known", scheme.method));
    std::string format = fieldOf(scheme.config, "is_marlin_format") == Value(true) ? "marlin" : "";
    if (textOf(fieldOf(scheme.config, "backend")) == "llm-awq")
        format = "llm-awq";
    for (const std::string_view name : {"checkpoint_format", "version", "format"}) {
        if (format.empty() && (name != "version" || scheme.method == "awq"))
            format = lowerCase(textOf(fieldOf(scheme.config, name)));
    }
    if (!format.empty() && format != "gptq" && format != "gptq_v2" && format != "gemm")
        throw Error(fmt::format("the layout '{}' is read only by its own kernels", format));

    const std::int64_t columns = wordsOf(draft.parts(), "qweight")->shape()[1];
    const std::int64_t out = shapeWithRank(*draft.parts().at("scales"), 2)[1];
    if (columns == out && scheme.method != "awq")
        return gptqDecoder(draft, context, format);
    if (checkedMultiply(columns, 8) != out || scheme.method == "gptq" || draft.parts().find("g_idx"))
        throw Error("the shapes of its qweight and scales fit neither GPTQ nor AWQ's gemm layout");
    return [rule = blockRuleOf(scheme)](const Parts &parts) {
        return finished(
            {.codes = awqCodes(wordsOf(parts, "qweight")), .zeros = awqCodes(wordsOf(parts, "qzeros"))},
            parts, rule);
    };
}

/// Where AWQ cannot fold its scales into the layer before, it divides the output of the activation function.
void takeInputDivisor(Draft &draft, const Search &search, const std::string &layer)
{
    const TensorPtr words = draft.parts().find("qweight");
    if (layer.empty() || words->rank() != 2)
        return;
    for (const Value &name : known("activation_divisors").asList()) {
        const std::string key = layerOf(withoutSuffix(layer, ".")) + name.asText();
        const TensorPtr divisors = search.tensor(key);
        if (!divisors || divisors->count() != words->shape()[0])
            continue;
        draft.take("input divisor", key);
        if (divisors->count() / 8 == words->shape()[1])
            draft.refuse(fmt::format("{} may be for its inputs or for those of another layer", key));
    }
}

} // namespace

void findGptq(Search &search)
{
    search.forEachNarrow([&](const std::string &key, const Tensor &tensor) {
        if (leafOf(key) != "qweight")
            return;
        const std::string layer = layerOf(key);
        const TensorPtr scales = search.tensor(layer + "scales");
        if (!scales && !search.tensor(layer + "qzeros") && search.schemeOf(key).method.empty())
            return;
        const std::string &method = search.schemeOf(key).method;
        const bool isAwq = method == "awq" || (method != "gptq" && scales && scales->rank() == 2 &&
                                               tensor.rank() == 2 && scales->shape()[1] != tensor.shape()[1]);
        Draft draft(search, layer + "weight", isAwq ? "AWQ" : "GPTQ");
        for (const std::string name : {"qweight", "scales", "qzeros", "g_idx", "scaled_zeros"})
            draft.take(name, layer + name);
        if (isAwq)
            takeInputDivisor(draft, search, layer);
        draft.takeByProducts();
        draft.takeUnknownParts();
        draft.restoreOrientation();
        draft.finish([&] { return decoderFor(draft, search.context()); });
    });
}

} // namespace tensorgraft::encodings
