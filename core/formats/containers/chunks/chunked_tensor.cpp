#include "core/formats/containers/chunks/chunked_tensor.h"

#include "core/tensor/strided_copy.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft {
namespace {

class GridTensor final : public Tensor {
public:
    GridTensor(DType dtype, Shape shape, Shape chunkShape, ChunkLoader load)
        : Tensor(dtype, std::move(shape)), m_chunkShape(std::move(chunkShape)), m_load(std::move(load)),
          m_gridStrides(rowMajorStrides(chunkGrid(this->shape(), m_chunkShape))),
          m_strides(rowMajorStrides(this->shape())), m_chunkStrides(rowMajorStrides(m_chunkShape))
    {
    }

private:
    /// [begin, end) along each axis.
    struct Box {
        Shape begin;
        Shape end;
    };

    void readElements(std::int64_t first, std::int64_t count, std::byte *out,
                      const Context &context) const override
    {
        if (rank() == 0) {
            m_load({}, 0, context)->read(0, 1, out, context);
            return;
        }
        // A range is a few boxes: ragged ends around whole rows, planes and so on.
        for (std::int64_t at = first, end = first + count; at < end;) {
            std::size_t top = 0;
            while (at % m_strides[top] != 0 || m_strides[top] > end - at)
                ++top;
            Box box{Shape(rank(), 0), shape()};
            for (std::size_t axis = 0; axis <= top; ++axis) {
                box.begin[axis] = at / m_strides[axis] % shape()[axis];
                box.end[axis] = box.begin[axis] + 1;
            }
            box.end[top] = std::min(shape()[top], box.begin[top] + (end - at) / m_strides[top]);
            Shape position(rank());
            readChunks(box, position, 0, out + bytesOf(dtype(), at - first), context);
            at += (box.end[top] - box.begin[top]) * m_strides[top];
        }
    }

    /// Visits the chunks that the box touches and whose position before `axis` is settled.
    void readChunks(const Box &box, Shape &position, std::size_t axis, std::byte *out,
                    const Context &context) const
    {
        if (axis == rank()) {
            readOverlap(box, position, out, context);
            return;
        }
        const std::int64_t size = m_chunkShape[axis];
        for (position[axis] = box.begin[axis] / size; position[axis] * size < box.end[axis]; ++position[axis])
            readChunks(box, position, axis + 1, out, context);
    }

    void readOverlap(const Box &box, const Shape &position, std::byte *out, const Context &context) const
    {
        std::int64_t index = 0;
        std::int64_t inChunk = 0;
        std::int64_t span = 1;
        Shape extents(rank());
        for (std::size_t axis = 0; axis < rank(); ++axis) {
            const std::int64_t corner = position[axis] * m_chunkShape[axis];
            const std::int64_t begin = std::max(box.begin[axis], corner);
            extents[axis] = std::min(box.end[axis], corner + m_chunkShape[axis]) - begin;
            index += position[axis] * m_gridStrides[axis];
            inChunk += (begin - corner) * m_chunkStrides[axis];
            span += (extents[axis] - 1) * m_strides[axis];
            out += bytesOf(dtype(), (begin - box.begin[axis]) * m_strides[axis]);
        }
        const TensorPtr overlap = strided(m_load(position, index, context), inChunk, extents, m_chunkStrides);
        if (span == overlap->count()) {
            overlap->read(0, span, out, context);
            return;
        }
        const Strides packed = rowMajorStrides(extents);
        std::vector<CopyAxis> axes;
        for (std::size_t axis = 0; axis < rank(); ++axis) {
            if (extents[axis] > 1)
                axes.push_back({extents[axis], packed[axis], m_strides[axis]});
        }
        copyStrided(overlap->readAll(context).data(), out, std::move(axes), elementBytes(dtype()));
    }

    Shape m_chunkShape;
    ChunkLoader m_load;
    Strides m_gridStrides;
    Strides m_strides;
    Strides m_chunkStrides;
};

} // namespace

TensorPtr chunkedTensor(DType dtype, Shape shape, Shape chunkShape, ChunkLoader load)
{
    return std::make_shared<GridTensor>(dtype, std::move(shape), std::move(chunkShape), std::move(load));
}

Shape chunkGrid(const Shape &shape, const Shape &chunkShape)
{
    const bool isEmpty = elementCount(shape) == 0;
    if (chunkShape.size() != shape.size() || (elementCount(chunkShape) == 0 && !isEmpty)) {
        throw Error(fmt::format("chunks of {} cannot tile the shape {}", formatShape(chunkShape),
                                formatShape(shape)));
    }
    Shape grid(shape.size(), 0);
    for (std::size_t axis = 0; axis < shape.size() && !isEmpty; ++axis)
        grid[axis] = (shape[axis] + chunkShape[axis] - 1) / chunkShape[axis];
    return grid;
}

} // namespace tensorgraft
