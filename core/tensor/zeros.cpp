#include "core/tensor/zeros.h"

#include "core/tensor/cast.h"
#include "core/tensor/derived.h"

#include <array>
#include <cstring>

namespace tensorgraft {
namespace {

bool areZeroBytes(const std::byte *bytes, std::int64_t length)
{
    return bytes[0] == std::byte{0} && std::memcmp(bytes, bytes + 1, length - 1) == 0;
}

} // namespace

bool areAllZero(const std::byte *elements, DType dtype, std::int64_t count)
{
    if (isComplex(dtype))
        return areAllZero(elements, componentType(dtype), 2 * count);
    // This dtype has no zero, and its zero bits are its smallest value.
    if (dtype == DType::Float8E8M0FNU)
        return false;
    if (areZeroBytes(elements, bytesOf(dtype, count)))
        return true;
    // Negative zeros remain.
    std::array<std::byte, 256> flags = {};
    for (std::int64_t done = 0; done < count; done += std::ssize(flags)) {
        const std::int64_t length = std::min(std::ssize(flags), count - done);
        castElements(elements + bytesOf(dtype, done), dtype, flags.data(), DType::Bool, length);
        if (!areZeroBytes(flags.data(), length))
            return false;
    }
    return true;
}

bool ZeroWatch::isSuspect(const std::byte *piece, DType dtype, std::int64_t count) const
{
    if (m_known != Known::SomeValue && !areAllZero(piece, dtype, count))
        m_known = Known::SomeValue;
    return m_known != Known::SomeValue;
}

bool ZeroWatch::isZeroEverywhere(const Tensor &result, const Maker &make, const Context &context) const
{
    if (m_known != Known::Nothing)
        return m_known == Known::AllZero;
    const Context quiet{.stop = context.stop, .device = context.device};
    const std::int64_t step = pieceBytes / elementBytes(result.dtype());
    Buffer piece(pieceBytes);
    for (std::int64_t first = 0; first < result.count(); first += step) {
        const std::int64_t length = std::min(step, result.count() - first);
        make(first, length, piece.data(), quiet);
        if (!isSuspect(piece.data(), result.dtype(), length))
            return false;
    }
    m_known = Known::AllZero;
    return true;
}

} // namespace tensorgraft
