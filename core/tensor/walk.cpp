#include "core/tensor/walk.h"

#include <algorithm>

namespace tensorgraft {

Walk walkOf(std::int64_t offset, const Shape &shape, const Strides &strides)
{
    const Strides outStrides = rowMajorStrides(shape);
    std::vector<CopyAxis> axes;
    for (std::size_t i = 0; i < shape.size(); ++i) {
        if (shape[i] == 1)
            continue;
        if (!axes.empty() && axes.back().sourceStride == strides[i] * shape[i])
            axes.back() = {axes.back().extent * shape[i], strides[i], outStrides[i]};
        else
            axes.push_back({shape[i], strides[i], outStrides[i]});
    }
    return {offset, std::move(axes)};
}

// A position in the inner result is a number whose digits are the inner axes. The walks compose when each
// outer axis, cut into pieces if need be, moves one digit, and no digit ever carries into the next.
std::optional<Walk> composed(const Walk &outer, const Walk &inner)
{
    std::int64_t offset = inner.offset;
    std::vector<std::int64_t> highestDigits;
    for (const CopyAxis &digit : inner.axes) {
        highestDigits.push_back(outer.offset / digit.outStride % digit.extent);
        offset += highestDigits.back() * digit.sourceStride;
    }
    Shape shape;
    Strides strides;
    for (CopyAxis rest : outer.axes) {
        const std::ptrdiff_t place = std::ssize(shape);
        if (rest.sourceStride == 0) {
            shape.push_back(rest.extent);
            strides.push_back(0);
            continue;
        }
        while (rest.extent > 1) {
            const auto digit = std::ranges::find_if(
                inner.axes, [&](const CopyAxis &axis) { return axis.outStride <= rest.sourceStride; });
            if (digit == inner.axes.end() || rest.sourceStride % digit->outStride != 0)
                return std::nullopt;
            const std::int64_t step = rest.sourceStride / digit->outStride;
            const std::int64_t extent = std::min(rest.extent, (digit->extent - 1) / step + 1);
            std::int64_t &highest = highestDigits[digit - inner.axes.begin()];
            highest += (extent - 1) * step;
            if (extent == 1 || rest.extent % extent != 0 || highest >= digit->extent)
                return std::nullopt;
            shape.insert(shape.begin() + place, extent);
            strides.insert(strides.begin() + place, step * digit->sourceStride);
            rest = {rest.extent / extent, rest.sourceStride * extent};
        }
    }
    return walkOf(offset, shape, strides);
}

} // namespace tensorgraft
