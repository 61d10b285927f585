#include "core/formats/output_checks.h"
#include "core/formats/hidden_weights.h"

#include <fmt/core.h>

#include <unordered_set>

namespace tensorgraft {

void addUnsupportedDType(LossList &losses, const std::string &key, DType dtype, std::string_view format)
{
    losses.unsupported(key, fmt::format("{} cannot hold {} tensors", format, dtypeName(dtype)));
}

void addIfDecoded(LossList &losses, const std::string &key, const Tensor &tensor)
{
    if (const std::string storedAs = tensor.storedAs(); !storedAs.empty())
        losses.changed(key, fmt::format("{} tensors are written as ordinary {} ones", storedAs,
                                        dtypeName(tensor.dtype())));
}

void addIfStripped(LossList &losses, const std::string &key, const Node &tensor)
{
    if (hidesWeights(tensor))
        losses.weightsLeftOut(key, "these tensors have further tensors as attributes, which only a PyTorch "
                                   "output keeps; save those under keys of their own");
}

bool isTensorOfNumbers(const Node &leaf)
{
    return leaf.tensor && leaf.tensor->dtype() != DType::Opaque;
}

LossList lossesOfTensorsOnly(const Checkpoint &output, std::string_view format,
                             bool (*holds)(const Node &leaf))
{
    LossList losses;
    std::unordered_set<const Tensor *> written(output.items().size());
    for (const Item &item : output.items()) {
        if (isTensorOfNumbers(*item.node)) {
            if (!written.insert(item.tensor().get()).second)
                losses.untied(
                    item.key,
                    fmt::format("{} cannot hold tied tensors, so these are written as copies", format));
            addIfDecoded(losses, item.key, *item.tensor());
            addIfStripped(losses, item.key, *item.node);
        } else if (!holds(*item.node)) {
            losses.leftOut(item.key, *item.node,
                           fmt::format("{} holds only tensors of numbers, so these are left out", format));
        }
    }
    return losses;
}

} // namespace tensorgraft
