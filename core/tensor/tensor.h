#pragma once

#include "core/base/buffer.h"
#include "core/io/byte_source.h"
#include "core/tensor/dtype.h"
#include "core/tensor/shape.h"

namespace tensorgraft {

/// How much of a tensor to handle at a time.
constexpr std::int64_t blockBytes = std::int64_t{4} << 20;

/// A dtype, a shape, and a way to read ranges of elements. Making one reads nothing: a tensor in a
/// file and the result of an op are both evaluated when read. Immutable and thread-safe.
/// Keys that hold the same object are tied.
class Tensor {
public:
    /// Throws Error for an impossible shape.
    Tensor(DType dtype, Shape shape);
    Tensor(const Tensor &) = delete;
    Tensor &operator=(const Tensor &) = delete;
    virtual ~Tensor() = default;

    DType dtype() const { return m_dtype; }
    const Shape &shape() const { return m_shape; }
    std::size_t rank() const { return m_shape.size(); }
    std::int64_t count() const { return m_count; }
    std::int64_t bytes() const { return bytesOf(m_dtype, m_count); }

    /// Writes elements [first, first + count), in row-major order and little-endian, to `out`, which is
    /// aligned for the dtype. Memory use follows `count`, so read large tensors in blocks. For dtypes
    /// smaller than a byte, `first` is a multiple of 4.
    void read(std::int64_t first, std::int64_t count, std::byte *out, const Context &context = {}) const;
    Buffer read(std::int64_t first, std::int64_t count, const Context &context = {}) const;
    Buffer readAll(const Context &context = {}) const { return read(0, m_count, context); }

    /// Set when those elements lie in a file exactly as read() would give them.
    virtual std::optional<FileRange> fileRange(std::int64_t first, std::int64_t count) const;
    /// How many elements a read should cover, where small reads are dear: a transposition takes a little
    /// from every row of its base. Zero where any will do.
    virtual std::int64_t efficientReadCount() const { return 0; }
    /// False for a shape without values (a meta tensor, the JSON of `inspect`), and whatever is made of one.
    virtual bool hasData() const { return true; }
    /// What the file holds, when that is not plainly the dtype: "Q4_K", "sparse COO", "<U5".
    virtual std::string storedAs() const { return {}; }

private:
    /// The range is valid and not empty.
    virtual void readElements(std::int64_t first, std::int64_t count, std::byte *out,
                              const Context &context) const = 0;

    DType m_dtype;
    Shape m_shape;
    std::int64_t m_count;
};

using TensorPtr = std::shared_ptr<const Tensor>;
using Tensors = std::vector<TensorPtr>;

/// "float32 [1, 197, 768]".
std::string describe(const Tensor &tensor);

} // namespace tensorgraft
