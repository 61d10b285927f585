#include "core/ops/packed_bits.h"

#include "core/base/checked.h"
#include "core/ops/generated.h"
#include "core/ops/parts.h"
#include "core/tensor/derived.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

namespace tensorgraft {
namespace {

/// Four bytes to eight codes.
void spreadNibbles(const std::uint8_t *in, std::uint8_t *out, Nibbles order)
{
    std::uint32_t word = 0;
    std::memcpy(&word, in, sizeof word);
    std::uint64_t spread = word;
    spread = (spread | spread << 16U) & 0x0000ffff0000ffffU;
    spread = (spread | spread << 8U) & 0x00ff00ff00ff00ffU;
    const std::uint64_t low = spread & 0x000f000f000f000fU;
    const std::uint64_t high = spread >> 4U & 0x000f000f000f000fU;
    spread = order == Nibbles::LowFirst ? low | high << 8U : high | low << 8U;
    std::memcpy(out, &spread, sizeof spread);
}

class UnpackedRows final : public Derived {
public:
    UnpackedRows(const TensorPtr &packed, Shape shape, int bits, Nibbles order)
        : Derived(DType::UInt8, std::move(shape), {packed}, {.cost = 1, .heldBytes = pieceBytes}),
          m_bits(bits), m_order(order), m_width(elementBytes(packed->dtype())),
          m_columns(this->shape().back()), m_rowBits(packed->shape().back() * m_width * 8),
          m_readsAtOnce(passLargeReads(*packed, m_width, bits, 8 * m_width))
    {
        if (m_columns * bits == m_rowBits)
            m_columns = count();
    }

private:
    std::int64_t bitOf(std::int64_t element) const
    {
        return element / m_columns * m_rowBits + element % m_columns * m_bits;
    }

    /// `count` codes of one row, from `bit` of `bytes` on.
    void unpack(const std::uint8_t *bytes, std::int64_t bit, std::int64_t count, std::uint8_t *out) const
    {
        const std::uint8_t *const end = out + count;
        while (out < end) {
            if (m_bits == 4 && bit % 8 == 0) {
                for (; end - out >= 8; out += 8, bit += 32)
                    spreadNibbles(bytes + bit / 8, out, m_order);
                if (out == end)
                    break;
            }
            const auto shift = static_cast<unsigned>(m_order == Nibbles::HighFirst ? 4 - bit % 8 : bit % 8);
            unsigned window = bytes[bit / 8];
            if (shift + m_bits > 8)
                window |= unsigned{bytes[bit / 8 + 1]} << 8U;
            *out++ = window >> shift & ((1U << m_bits) - 1);
            bit += m_bits;
        }
    }

    void evaluate(std::int64_t first, std::int64_t count, std::byte *out,
                  const Context &context) const override
    {
        const std::int64_t wordBits = 8 * m_width;
        for (std::int64_t at = first, end = first + count; at < end;) {
            const std::int64_t pieceEnd = m_readsAtOnce ? end : std::min(end, at + pieceBytes);
            const std::int64_t firstWord = bitOf(at) / wordBits;
            const std::int64_t lastWord = (bitOf(pieceEnd - 1) + m_bits - 1) / wordBits;
            const Buffer words = input()->read(firstWord, lastWord - firstWord + 1, context);
            while (at < pieceEnd) {
                const std::int64_t length = std::min(m_columns - at % m_columns, pieceEnd - at);
                unpack(words.as<std::uint8_t>().data(), bitOf(at) - firstWord * wordBits, length,
                       reinterpret_cast<std::uint8_t *>(out) + (at - first));
                at += length;
            }
        }
    }

    int m_bits;
    Nibbles m_order;
    std::int64_t m_width;
    /// Rows without padding count as one.
    std::int64_t m_columns;
    std::int64_t m_rowBits;
    bool m_readsAtOnce;
};

} // namespace

TensorPtr unpackedRows(const TensorPtr &packed, int bits, std::int64_t columns, Nibbles order)
{
    const std::int64_t wordBits = 8 * elementBytes(packed->dtype());
    checkedMultiply(packed->count(), wordBits);
    if (packed->rank() == 0 || columns < 0 ||
        checkedAdd(checkedMultiply(columns, bits), wordBits - 1) / wordBits != packed->shape().back()) {
        throw Error(
            fmt::format("{} does not hold rows of {} codes of {} bits", describe(*packed), columns, bits));
    }
    return std::make_shared<UnpackedRows>(
        packed, withSizes(packed->shape(), packed->rank() - 1, 1, {columns}), bits, order);
}

TensorPtr sameBitsAs(const TensorPtr &tensor, DType dtype)
{
    if (tensor->dtype() == dtype)
        return tensor;
    if (bitsOf(tensor->dtype()) != bitsOf(dtype))
        throw Error(fmt::format("{} does not hold the bits of {}", describe(*tensor), dtypeName(dtype)));
    return generatedTensor(dtype, tensor->shape(), {tensor},
                           [tensor](std::int64_t first, std::int64_t count, std::byte *out,
                                    const Context &context) { tensor->read(first, count, out, context); });
}

} // namespace tensorgraft
