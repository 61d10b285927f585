#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tensorgraft {

/// One axis of a copy between two layouts; strides are in elements.
struct CopyAxis {
    std::int64_t extent;
    std::int64_t sourceStride;
    std::int64_t outStride;
};

/// Calls `visit(sourceOffset, outOffset)` for each position of `axes`, the last moving fastest.
template <typename Visit>
void forEachPosition(const std::vector<CopyAxis> &axes, Visit visit)
{
    std::vector<std::int64_t> index(axes.size(), 0);
    std::int64_t source = 0;
    std::int64_t out = 0;
    for (bool more = true; more;) {
        visit(source, out);
        more = false;
        for (std::size_t i = axes.size(); i-- > 0 && !more;) {
            more = ++index[i] < axes[i].extent;
            const std::int64_t steps = more ? 1 : 1 - axes[i].extent;
            index[i] = more ? index[i] : 0;
            source += steps * axes[i].sourceStride;
            out += steps * axes[i].outStride;
        }
    }
}

/// Copies in memory. A transposition goes tile by tile, so that both sides stay in the cache.
void copyStrided(const std::byte *source, std::byte *out, std::vector<CopyAxis> axes,
                 std::int64_t elementBytes);

} // namespace tensorgraft
