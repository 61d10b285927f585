#include "core/base/checked.h"
#include "core/tensor/box_reader.h"
#include "core/tensor/derived.h"
#include "core/tensor/spill.h"
#include "core/tensor/views.h"
#include "core/tensor/walk.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace tensorgraft {
namespace {

using Axes = std::vector<CopyAxis>;

/// Shorter reads cost more in system calls than in copying.
constexpr std::int64_t efficientRunBytes = 4096;
/// Enough that a read of a spilled transposition takes some kilobytes from each of its bands.
constexpr std::int64_t spilledReadCount = 1 << 20;

/// Whether the walk goes back and forth in its base.
bool isTransposing(const Walk &walk)
{
    std::int64_t previous = INT64_MAX;
    for (const CopyAxis &axis : walk.axes) {
        if (axis.sourceStride > 0 && axis.sourceStride > std::exchange(previous, axis.sourceStride))
            return true;
    }
    return false;
}

std::int64_t countOf(const Axes &axes)
{
    std::int64_t count = 1;
    for (const CopyAxis &axis : axes)
        count *= axis.extent;
    return count;
}

/// A transposition is spilled in bands of its base, each transposed by itself. A read takes from every band.
std::int64_t bandCount(const Walk &walk, std::int64_t width)
{
    return std::clamp<std::int64_t>(countOf(walk.axes) / 512, (1 << 20) / width, (8 << 20) / width);
}

Derived::Effort effortOf(const Walk &walk, DType dtype)
{
    if (walk.isContiguous())
        return {};
    const std::int64_t width = elementBytes(dtype);
    const std::int64_t band = isTransposing(walk) ? std::min(bandCount(walk, width), countOf(walk.axes)) : 0;
    return {.cost = 0.5, .heldBytes = pieceBytes + band * width};
}

class StridedTensor final : public Derived {
public:
    StridedTensor(const TensorPtr &base, Shape shape, Walk walk)
        : Derived(base->dtype(), std::move(shape), {base}, effortOf(walk, base->dtype())),
          m_walk(std::move(walk))
    {
        if (m_walk.isContiguous())
            passLargeReads(*base, 0);
        else if (isTransposing(m_walk))
            planTransposing();
    }

    std::optional<FileRange> fileRange(std::int64_t first, std::int64_t count) const override
    {
        return m_walk.isContiguous() ? base()->fileRange(m_walk.offset + first, count) : std::nullopt;
    }

    const TensorPtr &base() const { return input(); }
    const Walk &walk() const { return m_walk; }

private:
    void planTransposing()
    {
        const double pass = workOfBox(m_walk.axes, elementBytes(dtype()), grainBytes());
        setPassWork(pass);
        const auto closest = std::ranges::min_element(m_walk.axes, {}, [](const CopyAxis &axis) {
            return axis.sourceStride > 0 ? axis.sourceStride : INT64_MAX;
        });
        if (closest + 1 == m_walk.axes.end())
            return;
        const std::int64_t steps = efficientRunBytes / bytesOf(dtype(), closest->sourceStride);
        const std::int64_t wanted = closest->outStride * std::clamp<std::int64_t>(steps, 1, closest->extent);
        // Where even the largest read takes too little from each row, it will be spilled.
        const std::int64_t most = largestReadCount();
        const bool isTooTall =
            count() > most && workOf(0, most) * static_cast<double>(count()) / static_cast<double>(most) >
                                  tolerableWaste() * pass;
        wantLargeReads(isTooTall ? spilledReadCount : wanted);
    }

    /// A range is a few boxes: ragged ends around whole rows, planes and so on.
    template <typename Visit>
    void forEachBox(std::int64_t first, std::int64_t count, Visit visit) const
    {
        for (std::int64_t at = first, end = first + count; at < end;) {
            const auto top = std::ranges::find_if(m_walk.axes, [&](const CopyAxis &axis) {
                return at % axis.outStride == 0 && axis.outStride <= end - at;
            });
            Axes box(top, m_walk.axes.end());
            box[0].extent =
                std::min(top->extent - at / top->outStride % top->extent, (end - at) / top->outStride);
            std::int64_t offset = m_walk.offset;
            for (const CopyAxis &axis : m_walk.axes)
                offset += at / axis.outStride % axis.extent * axis.sourceStride;
            const std::int64_t covered = box[0].extent * top->outStride;
            visit(offset, std::move(box), at - first);
            at += covered;
        }
    }

    double workOf(std::int64_t first, std::int64_t count) const override
    {
        if (!isTransposing(m_walk))
            return Derived::workOf(first, count);
        double work = 0;
        forEachBox(first, count, [&](std::int64_t /*offset*/, Axes box, std::int64_t /*done*/) {
            work += workOfBox(std::move(box), elementBytes(dtype()), grainBytes());
        });
        return work;
    }

    void evaluate(std::int64_t first, std::int64_t count, std::byte *out,
                  const Context &context) const override
    {
        if (m_walk.isContiguous()) {
            base()->read(m_walk.offset + first, count, out, context);
            return;
        }
        forEachBox(first, count, [&](std::int64_t offset, Axes box, std::int64_t done) {
            readBox(*base(), offset, std::move(box), out + bytesOf(dtype(), done), context);
        });
    }

    TensorPtr layOut(Spill &spill) const override
    {
        if (!isTransposing(m_walk))
            return Derived::layOut(spill);
        std::vector<std::size_t> widestFirst(m_walk.axes.size());
        std::iota(widestFirst.begin(), widestFirst.end(), 0);
        std::ranges::sort(widestFirst, std::greater(),
                          [&](std::size_t i) { return m_walk.axes[i].sourceStride; });
        return layOutBands(spill, m_walk.offset, m_walk.axes, widestFirst);
    }

    /// Cuts a box along each of `axesToCut` in turn, until the parts are bands.
    TensorPtr layOutBands(Spill &spill, std::int64_t offset, Axes box,
                          std::span<const std::size_t> axesToCut) const
    {
        const std::int64_t most = bandCount(m_walk, elementBytes(dtype()));
        if (countOf(box) <= most) {
            Shape sizes(box.size());
            std::ranges::transform(box, sizes.begin(), &CopyAxis::extent);
            for (std::size_t i = 0; i < box.size(); ++i)
                box[i].outStride = elementCount(sizes, i + 1, sizes.size());
            spill.addPart(countOf(box), [this, offset, box](std::byte *out, const Context &context) {
                readBox(*base(), offset, box, out, context);
            });
            return spill.takeParts(std::move(sizes));
        }
        const std::size_t cut = axesToCut.front();
        const CopyAxis axis = box[cut];
        // A band is put back in runs of its last axes, which must not get too short.
        const std::int64_t shortest = (64 + axis.outStride - 1) / axis.outStride;
        const std::int64_t step = std::max(most / (countOf(box) / axis.extent), shortest);
        Tensors bands;
        for (std::int64_t start = 0; start < axis.extent; start += step) {
            box[cut].extent = std::min(step, axis.extent - start);
            bands.push_back(
                layOutBands(spill, offset + start * axis.sourceStride, box, axesToCut.subspan(1)));
        }
        return concatenated(std::move(bands), cut);
    }

    Walk m_walk;
};

} // namespace

TensorPtr strided(TensorPtr base, std::int64_t offset, Shape shape, Strides strides)
{
    if (strides.size() != shape.size())
        throw Error(fmt::format("the shape {} does not fit the strides {}", formatShape(shape),
                                formatShape(strides)));
    const std::int64_t count = elementCount(shape);
    if (count == 0)
        return std::make_shared<StridedTensor>(base, std::move(shape), Walk());

    std::int64_t span = 1;
    for (std::size_t i = 0; i < shape.size(); ++i) {
        if (strides[i] < 0)
            throw Error(fmt::format("the strides {} are negative", formatShape(strides)));
        span = checkedAdd(span, checkedMultiply(shape[i] - 1, strides[i]));
    }
    if (!fitsWithin(offset, span, base->count())) {
        throw Error(fmt::format("a view of shape {} needs {} elements from offset {}, but there are only {}",
                                formatShape(shape), span, offset, base->count()));
    }
    Walk walk = walkOf(offset, shape, strides);
    const bool isWhole = walk.isContiguous() && count == base->count();
    if (isWhole && shape == base->shape())
        return base;
    if (!isWhole)
        elementBytes(base->dtype());
    // Read through a transposition, each short run of this view would gather from every row of the file.
    if (const auto *view = dynamic_cast<const StridedTensor *>(base.get())) {
        if (std::optional<Walk> through = composed(walk, view->walk()))
            return std::make_shared<StridedTensor>(view->base(), std::move(shape), std::move(*through));
    }
    return std::make_shared<StridedTensor>(base, std::move(shape), std::move(walk));
}

} // namespace tensorgraft
