#pragma once

#include "core/formats/output_file.h"

namespace tensorgraft {

/// The elements of one placement that are evaluated in one go.
struct TensorBlock {
    const Placement *placement;
    std::int64_t first;
    std::int64_t count;

    std::int64_t offset() const { return placement->offset + bytesOf(placement->tensor->dtype(), first); }
    std::int64_t length() const { return bytesOf(placement->tensor->dtype(), count); }
};

/// Blocks that follow each other in the file, and go to it in one write.
struct Batch {
    std::int64_t offset = 0;
    std::int64_t length = 0;
    std::vector<TensorBlock> blocks;
};

/// In the file's order. A block is about `blockBytes`, or up to `mostBytes` where small reads are dear.
std::vector<Batch> batchesOf(const std::vector<Placement> &placements, std::int64_t mostBytes);

} // namespace tensorgraft
