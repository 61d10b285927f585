#include "core/tensor/derived.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace tensorgraft {
namespace {

/// Shorter runs are not worth a read each.
constexpr std::int64_t shortRunBytes = 1024;

/// Short runs come from a copy of their slab, unless that is too large. Gives its size, or zero.
std::int64_t slabBytesToCopy(const Tensor &base, std::size_t axis)
{
    const std::int64_t run = bytesOf(base.dtype(), elementCount(base.shape(), axis + 1, base.rank()));
    const std::int64_t slab = bytesOf(base.dtype(), elementCount(base.shape(), axis, base.rank()));
    return run < shortRunBytes && slab <= blockBytes ? slab : 0;
}

/// Seen as [slabs, positions along the axis, run], the result picks positions within each slab.
class SelectedTensor final : public Derived {
public:
    SelectedTensor(const TensorPtr &base, std::size_t axis, std::vector<std::int64_t> indices, Shape shape)
        : Derived(base->dtype(), std::move(shape), {base},
                  {.cost = 1, .heldBytes = slabBytesToCopy(*base, axis)}),
          m_indices(std::move(indices)), m_run(elementCount(base->shape(), axis + 1, rank())),
          m_slab(m_run * base->shape()[axis]), m_slabBytes(slabBytesToCopy(*base, axis))
    {
        if (count() > 0)
            setPassWork(workOf(0, count()));
    }

private:
    bool copiesSlabs(std::int64_t count) const
    {
        return m_slabBytes > 0 &&
               m_slabBytes / shortRunBytes <= std::min(count / m_run, std::ssize(m_indices));
    }

    double workOf(std::int64_t /*first*/, std::int64_t count) const override
    {
        const bool bySlab = copiesSlabs(count);
        const std::int64_t reads = (count - 1) / (bySlab ? m_run * std::ssize(m_indices) : m_run) + 1;
        return static_cast<double>(count) * static_cast<double>(elementBytes(dtype())) +
               static_cast<double>(reads) * static_cast<double>(bySlab ? m_slabBytes : shortRunBytes);
    }

    void evaluate(std::int64_t first, std::int64_t count, std::byte *out,
                  const Context &context) const override
    {
        const std::int64_t size = elementBytes(dtype());
        const bool bySlab = copiesSlabs(count);
        Buffer slab(bySlab ? m_slabBytes : 0);
        std::int64_t heldSlab = -1;
        for (std::int64_t at = first, end = first + count; at < end;) {
            const std::int64_t position = at / m_run;
            const std::int64_t slabIndex = position / std::ssize(m_indices);
            const std::int64_t inSlab = m_indices[position % std::ssize(m_indices)] * m_run + at % m_run;
            const std::int64_t length = std::min(m_run - at % m_run, end - at);
            if (bySlab && std::exchange(heldSlab, slabIndex) != slabIndex)
                input()->read(slabIndex * m_slab, m_slab, slab.data(), context);
            if (bySlab)
                std::memcpy(out + (at - first) * size, slab.data() + inSlab * size, length * size);
            else
                input()->read(slabIndex * m_slab + inSlab, length, out + (at - first) * size, context);
            at += length;
        }
    }

    std::vector<std::int64_t> m_indices;
    std::int64_t m_run;
    std::int64_t m_slab;
    std::int64_t m_slabBytes;
};

} // namespace

TensorPtr selected(const TensorPtr &base, std::size_t axis, std::vector<std::int64_t> indices)
{
    Shape shape = base->shape();
    for (const std::int64_t index : indices) {
        if (index < 0 || index >= shape.at(axis))
            throw Error(fmt::format("axis {} of {} has no position {}", axis, formatShape(shape), index));
    }
    elementBytes(base->dtype());
    shape.at(axis) = std::ssize(indices);
    return std::make_shared<SelectedTensor>(base, axis, std::move(indices), std::move(shape));
}

} // namespace tensorgraft
