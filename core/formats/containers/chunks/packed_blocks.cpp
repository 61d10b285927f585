#include "core/formats/containers/chunks/packed_blocks.h"

#include <cstring>

namespace tensorgraft {
namespace {

class UnpackedTensor final : public Tensor {
public:
    UnpackedTensor(TensorPtr packed, Shape shape, BlockEncoding encoding)
        : Tensor(encoding.dtype, std::move(shape)), m_packed(std::move(packed)),
          m_encoding(std::move(encoding))
    {
    }

    std::string storedAs() const override { return m_encoding.name; }

private:
    void readElements(std::int64_t first, std::int64_t count, std::byte *out,
                      const Context &context) const override
    {
        const std::int64_t size = m_encoding.elements;
        const std::int64_t width = elementBytes(dtype());
        const std::int64_t end = first + count;
        const std::int64_t blocks = (end - 1) / size - first / size + 1;
        const Buffer packed =
            m_packed->read(first / size * m_encoding.bytes, blocks * m_encoding.bytes, context);
        const std::uint8_t *block = packed.as<std::uint8_t>().data();
        Buffer ragged(size * width);
        for (std::int64_t at = first; at < end; block += m_encoding.bytes) {
            const std::int64_t wanted = std::min(size - at % size, end - at);
            std::byte *const place = out + (at - first) * width;
            m_encoding.decode(block, wanted == size ? place : ragged.data());
            if (wanted != size)
                std::memcpy(place, ragged.data() + at % size * width, wanted * width);
            at += wanted;
        }
    }

    TensorPtr m_packed;
    BlockEncoding m_encoding;
};

} // namespace

TensorPtr unpacked(TensorPtr packed, Shape shape, BlockEncoding encoding)
{
    return std::make_shared<UnpackedTensor>(std::move(packed), std::move(shape), std::move(encoding));
}

} // namespace tensorgraft
