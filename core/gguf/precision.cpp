#include "core/gguf/precision.h"

#include "core/base/text.h"
#include "core/formats/gguf/tensor_types.h"
#include "core/gguf/knowledge.h"
#include "core/quantize/gguf_mix.h"
#include "core/tensor/cast.h"

#include <fmt/core.h>

#include <map>
#include <unordered_set>

namespace tensorgraft::gguf {
namespace {

constexpr const char *fileTypeKey = "general.file_type";

bool isQuantised(const TensorPtr &tensor)
{
    const std::optional<StoredForm> stored = storedFormOf(tensor);
    return stored && stored->bytes != tensor;
}

/// ggml adds and multiplies element-wise only in float32, and has no matrix product in float64 or float8.
TensorPtr runnable(const PlannedTensor &planned)
{
    const TensorPtr &tensor = planned.tensor;
    if (!isFloating(tensor->dtype()) || isQuantised(tensor))
        return tensor;
    if (tensor->rank() < 2 || fitsOneOf(known("float32_tensors"), planned.key))
        return cast(planned.beforeFinalCast, DType::Float32);
    const int bits = bitsOf(tensor->dtype());
    return bits > 32 ? cast(tensor, DType::Float32) : bits < 16 ? cast(tensor, DType::BFloat16) : tensor;
}

/// llama.cpp's number for the dtype that most elements have, unless some are quantised.
std::optional<std::int64_t> plainFileType(const FileDraft &draft)
{
    std::map<DType, double> elements;
    for (const PlannedTensor &planned : draft.tensors) {
        if (isQuantised(planned.tensor))
            return std::nullopt;
        elements[planned.tensor->dtype()] += static_cast<double>(planned.tensor->count());
    }
    const auto most = std::ranges::max_element(elements, {}, &std::pair<const DType, double>::second);
    if (most == elements.end())
        return std::nullopt;
    return most->first == DType::Float16 ? 1 : most->first == DType::BFloat16 ? 32 : 0;
}

void quantise(FileDraft &draft, const std::string &name, Diagnostics &diagnostics)
{
    std::vector<MixTensor> listed;
    listed.reserve(draft.tensors.size());
    for (const PlannedTensor &planned : draft.tensors)
        listed.push_back({planned.key, planned.tensor->shape()});
    const GgufMix mix =
        ggufMix(name, listed,
                {draft.entries.text(architectureKey), draft.count("{arch}.block_count"),
                 draft.count("{arch}.expert_count"), draft.count("{arch}.attention.head_count"),
                 draft.count("{arch}.attention.head_count_kv")});
    std::vector<std::string> again;
    for (std::size_t at = 0; at < draft.tensors.size(); ++at) {
        PlannedTensor &planned = draft.tensors[at];
        const std::optional<GgmlType> type = mix.types[at];
        const std::optional<StoredForm> stored = storedFormOf(planned.tensor);
        if (!type || !stored || stored->type == static_cast<std::uint32_t>(*type))
            continue;
        if (isQuantised(planned.tensor))
            again.push_back(planned.key);
        else if (!isFloating(planned.tensor->dtype()))
            continue;
        planned.tensor = tensorOfBlocks(
            {static_cast<std::uint32_t>(*type), ggmlBlocks(planned.tensor, *type)}, planned.tensor->shape());
    }
    if (!again.empty()) {
        diagnostics.push_back(
            {Diagnostic::Severity::Warning, "changed",
             fmt::format("{} quantised a second time, which loses more than starting from the original: {}",
                         counted(std::ssize(again), "tensor"), listSome(again))});
    }
    draft.entries.setCount(fileTypeKey, mix.fileType);
    draft.entries.setCount("general.quantization_version", mix.quantizationVersion);
}

} // namespace

void settlePrecision(FileDraft &draft, const Precision &wanted, const Checkpoint *original,
                     Diagnostics &diagnostics)
{
    std::unordered_set<const Tensor *> stored;
    for (const Item &item : original ? std::span(original->items()) : std::span<const Item>())
        stored.insert(item.tensor().get());
    bool isRetyped = !original;
    for (PlannedTensor &planned : draft.tensors) {
        if (wanted.decodes)
            planned.tensor = withoutBlocks(planned.tensor);
        if (stored.contains(planned.tensor.get()))
            continue;
        planned.tensor = runnable(planned);
        isRetyped = true;
    }
    if (!wanted.quantize.empty()) {
        quantise(draft, wanted.quantize, diagnostics);
    } else if (isRetyped && (!original || draft.entries.find(fileTypeKey))) {
        if (const std::optional<std::int64_t> type = plainFileType(draft))
            draft.entries.setCount(fileTypeKey, *type);
    }
}

} // namespace tensorgraft::gguf
