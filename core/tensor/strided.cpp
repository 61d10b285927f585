#include "core/base/checked.h"
#include "core/tensor/views.h"
#include "core/tensor/walk.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft {
namespace {

using Axes = std::vector<CopyAxis>;

/// Reading through a gap of this size costs about as much as one more system call.
constexpr std::int64_t bridgeableGapBytes = 2048;

/// Shorter reads cost more in system calls than in copying.
constexpr std::int64_t efficientRunBytes = 4096;

/// Fetches a box of the base's elements with few, large reads, in bounded memory.
class BoxReader {
public:
    BoxReader(const Tensor &base, const Context &context)
        : m_base(base), m_context(context), m_width(elementBytes(base.dtype()))
    {
    }

    void read(std::int64_t offset, Axes axes, std::byte *out) const
    {
        std::erase_if(axes, [](const CopyAxis &axis) { return axis.extent == 1; });
        std::ranges::stable_sort(axes, std::greater(), &CopyAxis::sourceStride);

        // The axes from `inner` on are covered by one read of `run` elements; the others repeat it.
        std::size_t inner = axes.size();
        std::int64_t run = 1;
        for (; inner > 0 && (axes[inner - 1].sourceStride - run) * m_width <= bridgeableGapBytes; --inner)
            run += (axes[inner - 1].extent - 1) * axes[inner - 1].sourceStride;
        Axes outer(axes.begin(), axes.begin() + static_cast<std::ptrdiff_t>(inner));

        if (inner + 1 == axes.size() && axes.back().sourceStride == 1 && axes.back().outStride == 1) {
            readRuns(offset, outer, run, out);
            return;
        }
        // Runs whose length is a power of two would all compete for the same few cache sets.
        std::int64_t gathered = inner > 0 && run * m_width % 512 == 0 ? run + 64 / m_width : run;
        for (std::size_t i = inner; i-- > 0;) {
            outer[i].outStride = gathered;
            gathered *= outer[i].extent;
        }
        if (gathered * m_width > scratchBytes) {
            readHalves(offset, std::move(axes), out);
            return;
        }
        Buffer scratch(gathered * m_width);
        readRuns(offset, outer, run, scratch.data());
        for (std::size_t i = 0; i < inner; ++i)
            axes[i].sourceStride = outer[i].outStride;
        copyStrided(scratch.data(), out, std::move(axes), m_width);
    }

private:
    /// Small enough to stay in the second-level cache between the read and the rearrangement.
    static constexpr std::int64_t scratchBytes = 256 << 10;

    void readRuns(std::int64_t offset, const Axes &outer, std::int64_t run, std::byte *out) const
    {
        forEachPosition(outer, [&](std::int64_t from, std::int64_t to) {
            m_base.read(offset + from, run, out + to * m_width, m_context);
        });
    }

    void readHalves(std::int64_t offset, Axes axes, std::byte *out) const
    {
        const CopyAxis widest = axes.front();
        const std::int64_t half = widest.extent / 2;
        axes.front().extent = half;
        read(offset, axes, out);
        axes.front().extent = widest.extent - half;
        read(offset + half * widest.sourceStride, std::move(axes), out + half * widest.outStride * m_width);
    }

    const Tensor &m_base;
    const Context &m_context;
    std::int64_t m_width;
};

class StridedTensor final : public Tensor {
public:
    StridedTensor(TensorPtr base, Shape shape, Walk walk)
        : Tensor(base->dtype(), std::move(shape)), m_base(std::move(base)), m_walk(std::move(walk))
    {
    }

    bool hasData() const override { return m_base->hasData(); }

    std::optional<FileRange> fileRange(std::int64_t first, std::int64_t count) const override
    {
        return m_walk.isContiguous() ? m_base->fileRange(m_walk.offset + first, count) : std::nullopt;
    }

    std::int64_t efficientReadCount() const override
    {
        if (m_walk.isContiguous())
            return std::min(m_base->efficientReadCount(), count());
        const auto closest = std::ranges::min_element(m_walk.axes, {}, [](const CopyAxis &axis) {
            return axis.sourceStride > 0 ? axis.sourceStride : INT64_MAX;
        });
        if (closest + 1 == m_walk.axes.end() || closest->sourceStride == 0)
            return 0;
        const std::int64_t steps = efficientRunBytes / bytesOf(dtype(), closest->sourceStride);
        return closest->outStride * std::clamp<std::int64_t>(steps, 1, closest->extent);
    }

    const TensorPtr &base() const { return m_base; }
    const Walk &walk() const { return m_walk; }

private:
    void readElements(std::int64_t first, std::int64_t count, std::byte *out,
                      const Context &context) const override
    {
        if (m_walk.isContiguous()) {
            m_base->read(m_walk.offset + first, count, out, context);
            return;
        }
        // A range is a few boxes: ragged ends around whole rows, planes and so on.
        const BoxReader reader(*m_base, context);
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
            reader.read(offset, std::move(box), out + bytesOf(dtype(), at - first));
            at += covered;
        }
    }

    TensorPtr m_base;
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
        return std::make_shared<StridedTensor>(std::move(base), std::move(shape), Walk());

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
    return std::make_shared<StridedTensor>(std::move(base), std::move(shape), std::move(walk));
}

} // namespace tensorgraft
