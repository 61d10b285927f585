#pragma once

#include "core/compute/torch/bridge.h"

namespace tensorgraft::compute {

/// A weight that stays in its file. Making one of another reads nothing.
class LazyTensor {
public:
    LazyTensor(DType dtype, Shape shape, ElementReader reader);

    DType dtype() const { return m_dtype; }
    const Shape &shape() const { return m_shape; }
    std::int64_t count() const;
    /// A matrix whose reader gives its columns. Only whole() and product() take such a one.
    bool isTransposed() const { return m_isTransposed; }

    LazyTensor transposed() const;
    /// The elements from `first` on, in another shape.
    LazyTensor part(std::int64_t first, Shape shape) const;
    /// The parts are alike but for their sizes along `axis`.
    static LazyTensor joined(std::vector<LazyTensor> parts, std::size_t axis);

    at::Tensor whole(at::Device device, Threads threads = Threads::All) const;
    /// Along the first axis; the result has the axes of `indices` in its place. Throws Error for an index
    /// outside.
    LazyTensor rows(const at::Tensor &indices, bool countsFromEnd) const;
    /// Whether it should not be read whole where that can be avoided.
    bool isLarge() const;
    /// Whether product() is worth it, and as accurate as one call of matmul.
    bool isMultipliedInBlocks(const at::Tensor &left) const;
    /// `left` times this matrix, which is read a block at a time.
    at::Tensor product(const at::Tensor &left) const;

private:
    std::int64_t elementSize() const;
    void read(std::int64_t first, const at::Tensor &out, Threads threads) const;

    DType m_dtype;
    Shape m_shape;
    std::shared_ptr<const ElementReader> m_reader;
    std::int64_t m_first = 0;
    bool m_isTransposed = false;
};

} // namespace tensorgraft::compute
