#include "core/formats/batches.h"

#include <algorithm>

namespace tensorgraft {
namespace {

/// Smaller writes leave the disk waiting, so a batch takes further blocks until it has this much.
constexpr std::int64_t leastBatchBytes = 1 << 20;

std::int64_t blockLength(const Tensor &tensor, std::int64_t mostBytes)
{
    // Sized as float32 at least, since a narrow output is often computed from wider elements.
    const std::int64_t bits = std::max(bitsOf(tensor.dtype()), 32);
    const std::int64_t usual = blockBytes * 8 / bits;
    std::int64_t length = tensor.efficientReadCount();
    if (length == 0 || bitsOf(tensor.dtype()) < 8)
        return usual;
    // Halving and multiplying keep a transposition's blocks to whole rows.
    while (length > mostBytes * 8 / bits)
        length = (length + 1) / 2;
    return length * std::max<std::int64_t>(usual / length, 1);
}

} // namespace

std::vector<Batch> batchesOf(const std::vector<Placement> &placements, std::int64_t mostBytes)
{
    std::vector<const Placement *> inFileOrder;
    inFileOrder.reserve(placements.size());
    for (const Placement &placement : placements)
        inFileOrder.push_back(&placement);
    std::ranges::stable_sort(inFileOrder, {}, &Placement::offset);

    std::vector<Batch> batches;
    for (const Placement *placement : inFileOrder) {
        const Tensor &tensor = *placement->tensor;
        const std::int64_t step = blockLength(tensor, mostBytes);
        for (std::int64_t first = 0; first < tensor.count(); first += step) {
            const TensorBlock block{placement, first, std::min(step, tensor.count() - first)};
            if (batches.empty() || batches.back().length >= leastBatchBytes ||
                batches.back().offset + batches.back().length != block.offset())
                batches.push_back({.offset = block.offset()});
            batches.back().length += block.length();
            batches.back().blocks.push_back(block);
        }
    }
    return batches;
}

} // namespace tensorgraft
