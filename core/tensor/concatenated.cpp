#include "core/base/checked.h"
#include "core/tensor/derived.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

namespace tensorgraft {
namespace {

/// Seen as a matrix whose rows are the positions before the axis, each part is a band of columns.
class ConcatenatedTensor final : public Derived {
public:
    ConcatenatedTensor(const Tensors &parts, std::size_t axis, Shape shape)
        : Derived(parts[0]->dtype(), std::move(shape), parts, {.cost = 1, .heldBytes = pieceBytes})
    {
        for (const TensorPtr &part : parts)
            m_starts.push_back(m_starts.back() + elementCount(part->shape(), axis, rank()));
        // Side by side, each part gives only its band of a row, through a buffer.
        const bool hasBands = count() > rowLength();
        for (std::size_t i = 0; i < parts.size(); ++i) {
            m_readsWhole.push_back(
                hasBands ? passLargeReads(*parts[i], elementBytes(dtype()), bandWidth(i), rowLength())
                         : passLargeReads(*parts[i], 0));
        }
    }

    std::optional<FileRange> fileRange(std::int64_t first, std::int64_t count) const override
    {
        if (count <= 0)
            return std::nullopt;
        const std::size_t i = partAt(first);
        return countBefore(i, first + count) - countBefore(i, first) == count
                   ? inputs()[i]->fileRange(countBefore(i, first), count)
                   : std::nullopt;
    }

private:
    std::int64_t rowLength() const { return m_starts.back(); }
    std::int64_t bandWidth(std::size_t part) const { return m_starts[part + 1] - m_starts[part]; }

    std::size_t partAt(std::int64_t position) const
    {
        return std::ranges::upper_bound(m_starts, position % rowLength()) - m_starts.begin() - 1;
    }

    /// How many of a part's elements come before `position` of the result.
    std::int64_t countBefore(std::size_t part, std::int64_t position) const
    {
        return position / rowLength() * bandWidth(part) +
               std::clamp<std::int64_t>(position % rowLength() - m_starts[part], 0, bandWidth(part));
    }

    void evaluate(std::int64_t first, std::int64_t count, std::byte *out,
                  const Context &context) const override
    {
        const std::int64_t size = elementBytes(dtype());
        // Round the row from the first part that is touched, so that a small read visits few.
        std::int64_t missing = count;
        for (std::size_t i = partAt(first); missing > 0; i = (i + 1) % inputs().size()) {
            const std::int64_t begin = countBefore(i, first);
            const std::int64_t end = countBefore(i, first + count);
            if (begin == end)
                continue;
            missing -= end - begin;
            const std::int64_t width = bandWidth(i);
            const auto placeOf = [&](std::int64_t element) {
                return out + (element / width * rowLength() + m_starts[i] + element % width - first) * size;
            };
            if (begin / width == (end - 1) / width) {
                inputs()[i]->read(begin, end - begin, placeOf(begin), context);
                continue;
            }
            const std::int64_t step = m_readsWhole[i] ? count : pieceBytes / size;
            for (std::int64_t from = begin; from < end; from += step) {
                const std::int64_t to = std::min(from + step, end);
                const Buffer band = inputs()[i]->read(from, to - from, context);
                for (std::int64_t at = from; at < to;) {
                    const std::int64_t run = std::min(width - at % width, to - at);
                    std::memcpy(placeOf(at), band.data() + (at - from) * size, run * size);
                    at += run;
                }
            }
        }
    }

    std::vector<std::int64_t> m_starts = {0};
    std::vector<bool> m_readsWhole;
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
    return std::make_shared<ConcatenatedTensor>(parts, axis, std::move(shape));
}

} // namespace tensorgraft
