#include "core/tensor/stored.h"

#include <algorithm>

namespace tensorgraft {
namespace {

class RawTensor final : public Tensor {
public:
    RawTensor(ByteSourcePtr bytes, std::int64_t offset, DType dtype, Shape shape, ByteOrder order)
        : Tensor(dtype, std::move(shape)), m_bytes(std::move(bytes)), m_offset(offset),
          m_swapWidth(order == ByteOrder::Big ? bitsOf(dtype) / (isComplex(dtype) ? 16 : 8) : 0)
    {
    }

    const ByteSource &source() const { return *m_bytes; }

    std::optional<FileRange> fileRange(std::int64_t first, std::int64_t /*count*/) const override
    {
        return m_swapWidth > 1 ? std::nullopt : m_bytes->fileRange(m_offset + bytesOf(dtype(), first));
    }

private:
    void readElements(std::int64_t first, std::int64_t count, std::byte *out,
                      const Context &context) const override
    {
        const std::int64_t length = bytesOf(dtype(), count);
        m_bytes->read(m_offset + bytesOf(dtype(), first), length, out, context);
        for (std::int64_t at = 0; m_swapWidth > 1 && at < length; at += m_swapWidth)
            std::reverse(out + at, out + at + m_swapWidth);
    }

    ByteSourcePtr m_bytes;
    std::int64_t m_offset;
    int m_swapWidth;
};

class ShapeOnlyTensor final : public Tensor {
public:
    ShapeOnlyTensor(DType dtype, Shape shape, std::string why, std::string storedAs)
        : Tensor(dtype, std::move(shape)), m_why(std::move(why)), m_storedAs(std::move(storedAs))
    {
    }

    bool hasData() const override { return false; }
    std::string storedAs() const override { return m_storedAs; }

private:
    void readElements(std::int64_t /*first*/, std::int64_t /*count*/, std::byte * /*out*/,
                      const Context & /*context*/) const override
    {
        throw Error(m_why);
    }

    std::string m_why;
    std::string m_storedAs;
};

} // namespace

TensorPtr rawTensor(ByteSourcePtr bytes, std::int64_t offset, DType dtype, Shape shape, std::string_view what,
                    ByteOrder order)
{
    auto tensor = std::make_shared<RawTensor>(std::move(bytes), offset, dtype, std::move(shape), order);
    tensor->source().requireRange(offset, tensor->bytes(), what);
    return tensor;
}

TensorPtr tensorInMemory(DType dtype, Shape shape, const void *elements)
{
    const auto *begin = static_cast<const char *>(elements);
    std::string bytes(begin, begin + bytesOf(dtype, elementCount(shape)));
    return rawTensor(bytesInMemory("memory", std::move(bytes)), 0, dtype, std::move(shape), "a tensor");
}

TensorPtr shapeOnlyTensor(DType dtype, Shape shape, std::string why, std::string storedAs)
{
    return std::make_shared<ShapeOnlyTensor>(dtype, std::move(shape), std::move(why), std::move(storedAs));
}

} // namespace tensorgraft
