#include "core/tensor/strided_copy.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace tensorgraft {
namespace {

template <std::int64_t Width>
void copyTiles(const std::byte *source, std::byte *out, CopyAxis across, CopyAxis along)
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

/// Transposes a square whose rows are 16 bytes, in the vector registers that every processor has.
template <typename Element>
void transposeSquare(const std::byte *source, std::int64_t sourceStep, std::byte *out, std::int64_t outStep)
{
    using Row [[gnu::vector_size(16)]] = Element;
    constexpr std::size_t side = sizeof(Row) / sizeof(Element);
    const auto interleave = []<std::size_t From, std::size_t... Lane>(Row a, Row b,
                                                                      std::index_sequence<Lane...>) {
        return __builtin_shufflevector(a, b, (From + Lane / 2 + Lane % 2 * side)...);
    };
    Row rows[side];
    for (std::size_t i = 0; i < side; ++i)
        std::memcpy(&rows[i], source + i * sourceStep, sizeof(Row));
    // Each perfect shuffle turns one bit of the row's number into one of the column's.
#pragma GCC unroll 4
    for (std::size_t done = 1; done < side; done *= 2) {
        Row next[side];
        for (std::size_t i = 0; i < side / 2; ++i) {
            constexpr std::make_index_sequence<side> lanes;
            next[2 * i] = interleave.template operator()<0>(rows[i], rows[i + side / 2], lanes);
            next[2 * i + 1] = interleave.template operator()<side / 2>(rows[i], rows[i + side / 2], lanes);
        }
        for (std::size_t i = 0; i < side; ++i)
            rows[i] = next[i];
    }
    for (std::size_t i = 0; i < side; ++i)
        std::memcpy(out + i * outStep, &rows[i], sizeof(Row));
}

/// Whole squares go by vectors, and the two edges that remain element by element.
template <typename Element>
void copyPlane(const std::byte *source, std::byte *out, CopyAxis across, CopyAxis along)
{
    constexpr std::int64_t width = sizeof(Element);
    constexpr std::int64_t side = 16 / width;
    const bool isTransposition = across.sourceStride == 1 && along.outStride == 1;
    const std::int64_t wholeAcross = isTransposition ? across.extent / side * side : 0;
    const std::int64_t wholeAlong = along.extent / side * side;
    const std::int64_t sourceStep = along.sourceStride * width;
    const std::int64_t outStep = across.outStride * width;
    constexpr std::int64_t alongTile = 256;
    for (std::int64_t j0 = 0; j0 < wholeAlong; j0 += alongTile) {
        for (std::int64_t i = 0; i < wholeAcross; i += side) {
            for (std::int64_t j = j0; j < std::min(j0 + alongTile, wholeAlong); j += side)
                transposeSquare<Element>(source + j * sourceStep + i * width, sourceStep,
                                         out + i * outStep + j * width, outStep);
        }
    }
    if (wholeAcross > 0 && wholeAlong < along.extent)
        copyTiles<width>(source + wholeAlong * sourceStep, out + wholeAlong * width,
                         {wholeAcross, 1, across.outStride},
                         {along.extent - wholeAlong, along.sourceStride, 1});
    if (wholeAcross < across.extent)
        copyTiles<width>(source + wholeAcross * width, out + wholeAcross * outStep,
                         {across.extent - wholeAcross, across.sourceStride, across.outStride}, along);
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
    const auto copy = elementBytes == 1   ? copyPlane<std::uint8_t>
                      : elementBytes == 2 ? copyPlane<std::uint16_t>
                      : elementBytes == 4 ? copyPlane<std::uint32_t>
                      : elementBytes == 8 ? copyPlane<std::uint64_t>
                                          : copyTiles<16>;
    forEachPosition(axes, [&](std::int64_t from, std::int64_t to) {
        copy(source + from * elementBytes, out + to * elementBytes, across, along);
    });
}

} // namespace tensorgraft
