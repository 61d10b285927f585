#include "core/tensor/strided_copy.h"

#include <algorithm>
#include <cstring>

namespace tensorgraft {
namespace {

template <std::int64_t Width>
void copyPlane(const std::byte *source, std::byte *out, CopyAxis across, CopyAxis along)
{
    // Strides are often powers of two, which map a column to one cache set; so touch few rows at once.
    constexpr std::int64_t acrossTile = 64 / Width;
    constexpr std::int64_t alongTile = 8;
    for (std::int64_t i0 = 0; i0 < across.extent; i0 += acrossTile) {
        const std::int64_t iEnd = std::min(i0 + acrossTile, across.extent);
        for (std::int64_t j0 = 0; j0 < along.extent; j0 += alongTile) {
            const std::int64_t jEnd = std::min(j0 + alongTile, along.extent);
            for (std::int64_t i = i0; i < iEnd; ++i) {
                for (std::int64_t j = j0; j < jEnd; ++j) {
                    std::memcpy(out + (i * across.outStride + j * along.outStride) * Width,
                                source + (i * across.sourceStride + j * along.sourceStride) * Width, Width);
                }
            }
        }
    }
}

/// Removes and returns the axis with the smallest stride of the given kind.
CopyAxis takeFastest(std::vector<CopyAxis> &axes, std::int64_t CopyAxis::*stride)
{
    if (axes.empty())
        return {1, 1, 1};
    const auto fastest = std::ranges::min_element(axes, {}, stride);
    const CopyAxis axis = *fastest;
    axes.erase(fastest);
    return axis;
}

} // namespace

void copyStrided(const std::byte *source, std::byte *out, std::vector<CopyAxis> axes,
                 std::int64_t elementBytes)
{
    const CopyAxis along = takeFastest(axes, &CopyAxis::outStride);
    if (along.sourceStride == 1 && along.outStride == 1) {
        forEachPosition(axes, [&](std::int64_t from, std::int64_t to) {
            std::memcpy(out + to * elementBytes, source + from * elementBytes, along.extent * elementBytes);
        });
        return;
    }
    const CopyAxis across = takeFastest(axes, &CopyAxis::sourceStride);
    const auto copy = elementBytes == 1   ? copyPlane<1>
                      : elementBytes == 2 ? copyPlane<2>
                      : elementBytes == 4 ? copyPlane<4>
                      : elementBytes == 8 ? copyPlane<8>
                                          : copyPlane<16>;
    forEachPosition(axes, [&](std::int64_t from, std::int64_t to) {
        copy(source + from * elementBytes, out + to * elementBytes, across, along);
    });
}

} // namespace tensorgraft
