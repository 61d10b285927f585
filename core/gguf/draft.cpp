#include "core/gguf/draft.h"

#include "core/model/adapters/adapter.h"

#include <fmt/core.h>

namespace tensorgraft::gguf {

std::string FileDraft::entryName(const std::string &name) const
{
    constexpr std::string_view mark = "{arch}";
    return name.starts_with(mark) ? entries.text(architectureKey) + name.substr(mark.size()) : name;
}

std::int64_t FileDraft::count(const std::string &name) const
{
    return entries.integer(entryName(name)).value_or(0);
}

const Tensor *FileDraft::find(std::string_view key) const
{
    const auto found = std::ranges::find(tensors, key, &PlannedTensor::key);
    return found == tensors.end() ? nullptr : found->tensor.get();
}

std::vector<PlannedTensor> plainTensorsOf(const Plan &plan, const Checkpoint &output)
{
    Composites composites;
    for (const auto &composite : plan.composites) {
        // The value of a target's composite is the target's own.
        if (plan.target || !composite->value || composite->kind == Composite::Kind::Update) {
            throw Error(fmt::format("{} is stored in parts ({}), and GGUF needs it as one plain weight{}",
                                    composite->key, composite->encoding,
                                    composite->obstacle.empty() ? "" : ": " + composite->obstacle));
        }
        composites.push_back(*composite);
    }
    std::vector<PlannedTensor> tensors;
    for (const auto &[key, tensor] : plainEntries(output, composites)) {
        if (!tensor)
            continue;
        const PlannedTensor *planned = plan.find(key);
        tensors.push_back(
            planned && planned->tensor == tensor
                ? *planned
                : PlannedTensor{.key = key, .sources = {key}, .expression = key, .tensor = tensor});
        if (!tensors.back().beforeFinalCast)
            tensors.back().beforeFinalCast = tensor;
    }
    return tensors;
}

Contents contentsOf(const std::vector<PlannedTensor> &tensors, NativePtr native)
{
    std::vector<Child> children;
    children.reserve(tensors.size());
    for (const PlannedTensor &planned : tensors)
        children.push_back({{planned.key}, tensorNode(planned.tensor)});
    return {.tree = mapNode(std::move(children), std::move(native)), .nests = false};
}

} // namespace tensorgraft::gguf
