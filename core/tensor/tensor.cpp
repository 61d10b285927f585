#include "core/tensor/tensor.h"

#include "core/base/checked.h"

#include <fmt/core.h>

namespace tensorgraft {

Tensor::Tensor(DType dtype, Shape shape)
    : m_dtype(dtype), m_shape(std::move(shape)), m_count(elementCount(m_shape))
{
}

void Tensor::read(std::int64_t first, std::int64_t count, std::byte *out, const Context &context) const
{
    if (!fitsWithin(first, count, m_count) || first * bitsOf(m_dtype) % 8 != 0)
        throw Error(fmt::format("cannot read {} elements from {} of {}", count, first, describe(*this)));
    context.throwIfStopped();
    if (count > 0)
        readElements(first, count, out, context);
}

Buffer Tensor::read(std::int64_t first, std::int64_t count, const Context &context) const
{
    Buffer buffer(fitsWithin(first, count, m_count) ? bytesOf(m_dtype, count) : 0);
    read(first, count, buffer.data(), context);
    return buffer;
}

std::optional<FileRange> Tensor::fileRange(std::int64_t /*first*/, std::int64_t /*count*/) const
{
    return std::nullopt;
}

std::string describe(const Tensor &tensor)
{
    return fmt::format("{} {}", dtypeName(tensor.dtype()), formatShape(tensor.shape()));
}

} // namespace tensorgraft
