#include "core/tensor/box_reader.h"

#include <algorithm>

namespace tensorgraft {
namespace {

using Axes = std::vector<CopyAxis>;

/// Reading through a gap of this size costs about as much as one more system call.
constexpr std::int64_t bridgeableGapBytes = 2048;

/// The axes from `inner` on are covered by one read of `run` elements; the others repeat it.
struct Runs {
    std::size_t inner;
    std::int64_t run;
};

Runs sortIntoRuns(Axes &axes, std::int64_t width)
{
    std::erase_if(axes, [](const CopyAxis &axis) { return axis.extent == 1; });
    std::ranges::stable_sort(axes, std::greater(), &CopyAxis::sourceStride);
    std::size_t inner = axes.size();
    std::int64_t run = 1;
    for (; inner > 0 && (axes[inner - 1].sourceStride - run) * width <= bridgeableGapBytes; --inner)
        run += (axes[inner - 1].extent - 1) * axes[inner - 1].sourceStride;
    return {inner, run};
}

class BoxReader {
public:
    BoxReader(const Tensor &base, const Context &context)
        : m_base(base), m_context(context), m_width(elementBytes(base.dtype()))
    {
    }

    void read(std::int64_t offset, Axes axes, std::byte *out) const
    {
        const auto [inner, run] = sortIntoRuns(axes, m_width);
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

} // namespace

void readBox(const Tensor &base, std::int64_t offset, Axes axes, std::byte *out, const Context &context)
{
    BoxReader(base, context).read(offset, std::move(axes), out);
}

double workOfBox(Axes axes, std::int64_t elementBytes, std::int64_t grainBytes)
{
    const auto [inner, run] = sortIntoRuns(axes, elementBytes);
    const std::int64_t gap = inner > 0 ? (axes[inner - 1].sourceStride - run) * elementBytes : 0;
    auto read = static_cast<double>(run * elementBytes + std::min(gap, grainBytes));
    auto written = static_cast<double>(elementBytes);
    for (std::size_t i = 0; i < axes.size(); ++i) {
        read *= i < inner ? static_cast<double>(axes[i].extent) : 1;
        written *= static_cast<double>(axes[i].extent);
    }
    return std::max(read, written);
}

} // namespace tensorgraft
