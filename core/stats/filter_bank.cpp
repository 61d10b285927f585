#include "core/stats/filter_bank.h"

#include "core/tensor/views.h"

namespace tensorgraft {

TensorPtr FilterBank::sheet(std::int64_t first, std::int64_t count, std::int64_t across,
                            std::int64_t channel) const
{
    const TensorPtr chosen = sliced(sliced(kernel, 0, first, count), 1, channel, 1);
    const TensorPtr tiles = reshaped(chosen, {count / across, across, frames() * height(), width()});
    return reshaped(permuted(tiles, {0, 2, 1, 3}), {count / across * frames() * height(), across * width()});
}

std::optional<FilterBank> asFilterBank(const TensorPtr &tensor)
{
    Shape shape = tensor->shape();
    const std::size_t rank = shape.size();
    if ((rank != 4 && rank != 5) || tensor->count() == 0 || !isReal(tensor->dtype()))
        return std::nullopt;
    // A window is usually square, and otherwise smaller than the number of filters, at the other end.
    const bool lastIsSquare = shape[rank - 2] == shape[rank - 1];
    const bool firstIsSquare = shape[rank - 4] == shape[rank - 3];
    const bool windowIsLast = lastIsSquare != firstIsSquare ? lastIsSquare : shape.front() >= shape.back();
    if (rank == 4)
        shape.insert(shape.begin() + (windowIsLast ? 2 : 0), 1);
    const TensorPtr kernel = reshaped(tensor, shape);
    const FilterBank bank{windowIsLast ? kernel : permuted(kernel, {4, 3, 0, 1, 2})};
    return bank.frames() * bank.height() * bank.width() > 1 ? std::optional(bank) : std::nullopt;
}

} // namespace tensorgraft
