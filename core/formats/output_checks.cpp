#include "core/formats/output_checks.h"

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

LossList lossesOfTensorsOnly(const Checkpoint &output, std::string_view format,
                             bool (*keepsOpaque)(const Node &node))
{
    LossList losses;
    std::unordered_set<const Tensor *> written(output.items().size());
    for (const Item &item : output.items()) {
        if (item.isTensor() && item.tensor()->dtype() != DType::Opaque) {
            if (!written.insert(item.tensor().get()).second)
                losses.untied(
                    item.key,
                    fmt::format("{} cannot hold tied tensors, so these are written as copies", format));
            addIfDecoded(losses, item.key, *item.tensor());
        } else if (!item.isTensor() || !keepsOpaque || !keepsOpaque(*item.node)) {
            losses.leftOut(item.key,
                           fmt::format("{} holds only tensors of numbers, so these are left out", format));
        }
    }
    return losses;
}

} // namespace tensorgraft
