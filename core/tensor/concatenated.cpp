#include "core/base/checked.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

namespace tensorgraft {
namespace {

/// Seen as a matrix whose rows are the positions before the axis, each part is a band of columns.
class ConcatenatedTensor final : public Tensor {
public:
    ConcatenatedTensor(Tensors parts, std::size_t axis, Shape shape)
        : Tensor(parts[0]->dtype(), std::move(shape)), m_parts(std::move(parts))
    {
        for (const TensorPtr &part : m_parts)
            m_starts.push_back(m_starts.back() + elementCount(part->shape(), axis, rank()));
    }

    bool hasData() const override { return std::ranges::all_of(m_parts, &Tensor::hasData); }

    std::optional<FileRange> fileRange(std::int64_t first, std::int64_t count) const override
    {
        for (std::size_t i = 0; i < m_parts.size() && count > 0; ++i) {
            if (countBefore(i, first + count) - countBefore(i, first) == count)
                return m_parts[i]->fileRange(countBefore(i, first), count);
        }
        return std::nullopt;
    }

    std::int64_t efficientReadCount() const override
    {
        std::int64_t most = 0;
        for (std::size_t i = 0; i < m_parts.size() && count() > 0; ++i) {
            // Side by side, each part gives only its band of a row.
            const std::int64_t own = m_parts[i]->efficientReadCount();
            const bool isBand = count() > rowLength() && own > 0;
            most = std::max(most, isBand ? own / bandWidth(i) * rowLength() : own);
        }
        return most;
    }

private:
    std::int64_t rowLength() const { return m_starts.back(); }
    std::int64_t bandWidth(std::size_t part) const { return m_starts[part + 1] - m_starts[part]; }

    /// How many of a part's elements come before `position` of the result.
    std::int64_t countBefore(std::size_t part, std::int64_t position) const
    {
        return position / rowLength() * bandWidth(part) +
               std::clamp<std::int64_t>(position % rowLength() - m_starts[part], 0, bandWidth(part));
    }

    void readElements(std::int64_t first, std::int64_t count, std::byte *out,
                      const Context &context) const override
    {
        const std::int64_t size = elementBytes(dtype());
        for (std::size_t i = 0; i < m_parts.size(); ++i) {
            const std::int64_t begin = countBefore(i, first);
            const std::int64_t end = countBefore(i, first + count);
            if (begin == end)
                continue;
            const std::int64_t width = bandWidth(i);
            const auto placeOf = [&](std::int64_t element) {
                return out + (element / width * rowLength() + m_starts[i] + element % width - first) * size;
            };
            if (begin / width == (end - 1) / width) {
                m_parts[i]->read(begin, end - begin, placeOf(begin), context);
                continue;
            }
            const Buffer band = m_parts[i]->read(begin, end - begin, context);
            for (std::int64_t at = begin; at < end;) {
                const std::int64_t run = std::min(width - at % width, end - at);
                std::memcpy(placeOf(at), band.data() + (at - begin) * size, run * size);
                at += run;
            }
        }
    }

    Tensors m_parts;
    std::vector<std::int64_t> m_starts = {0};
};

} // namespace

TensorPtr concatenated(Tensors parts, std::size_t axis)
{
    if (parts.empty())
        throw Error("there is nothing to join");
    const Tensor &first = *parts[0];
    Shape shape = first.shape();
    shape.at(axis) = 0;
    for (const TensorPtr &part : parts) {
        Shape expected = first.shape();
        if (part->rank() == first.rank())
            expected[axis] = part->shape()[axis];
        if (part->shape() != expected || part->dtype() != first.dtype())
            throw Error(fmt::format("{} and {} cannot be joined along axis {}", describe(first),
                                    describe(*part), axis));
        shape[axis] = checkedAdd(shape[axis], expected[axis]);
    }
    if (parts.size() == 1)
        return parts[0];
    elementBytes(first.dtype());
    return std::make_shared<ConcatenatedTensor>(std::move(parts), axis, std::move(shape));
}

} // namespace tensorgraft
