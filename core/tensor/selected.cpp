#include "core/tensor/views.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace tensorgraft {
namespace {

/// Seen as [slabs, positions along the axis, run], the result picks positions within each slab.
class SelectedTensor final : public Tensor {
public:
    SelectedTensor(TensorPtr base, std::size_t axis, std::vector<std::int64_t> indices, Shape shape)
        : Tensor(base->dtype(), std::move(shape)), m_base(std::move(base)), m_indices(std::move(indices)),
          m_run(elementCount(m_base->shape(), axis + 1, rank())), m_slab(m_run * m_base->shape()[axis])
    {
    }

    bool hasData() const override { return m_base->hasData(); }

private:
    void readElements(std::int64_t first, std::int64_t count, std::byte *out,
                      const Context &context) const override
    {
        const std::int64_t size = elementBytes(dtype());
        // Short runs are not worth a read each, so they come from a copy of their slab.
        const bool bySlab = m_run * size < 1024 && m_slab * size <= blockBytes;
        Buffer slab(bySlab ? m_slab * size : 0);
        std::int64_t heldSlab = -1;
        for (std::int64_t at = first, end = first + count; at < end;) {
            const std::int64_t position = at / m_run;
            const std::int64_t slabIndex = position / std::ssize(m_indices);
            const std::int64_t inSlab = m_indices[position % std::ssize(m_indices)] * m_run + at % m_run;
            const std::int64_t length = std::min(m_run - at % m_run, end - at);
            if (bySlab && std::exchange(heldSlab, slabIndex) != slabIndex)
                m_base->read(slabIndex * m_slab, m_slab, slab.data(), context);
            if (bySlab)
                std::memcpy(out + (at - first) * size, slab.data() + inSlab * size, length * size);
            else
                m_base->read(slabIndex * m_slab + inSlab, length, out + (at - first) * size, context);
            at += length;
        }
    }

    TensorPtr m_base;
    std::vector<std::int64_t> m_indices;
    std::int64_t m_run;
    std::int64_t m_slab;
};

} // namespace

TensorPtr selected(TensorPtr base, std::size_t axis, std::vector<std::int64_t> indices)
{
    Shape shape = base->shape();
    for (const std::int64_t index : indices) {
        if (index < 0 || index >= shape.at(axis))
            throw Error(fmt::format("axis {} of {} has no position {}", axis, formatShape(shape), index));
    }
    elementBytes(base->dtype());
    shape.at(axis) = std::ssize(indices);
    return std::make_shared<SelectedTensor>(std::move(base), axis, std::move(indices), std::move(shape));
}

} // namespace tensorgraft
