#include "core/stats/chunk_reader.h"

#include "core/stats/kernels.h"
#include "core/tensor/cast.h"

#include <algorithm>
#include <cstring>

namespace tensorgraft {
namespace {

constexpr std::int64_t chunkLength = 32768;

void reserve(Buffer &buffer, std::int64_t size)
{
    if (buffer.size() < size)
        buffer = Buffer(size);
}

template <typename Number>
std::span<const Number> spanOf(const std::byte *bytes, std::int64_t length)
{
    return {reinterpret_cast<const Number *>(bytes), static_cast<std::size_t>(length)};
}

class RealParts final : public Tensor {
public:
    RealParts(TensorPtr base, DType dtype, Shape shape)
        : Tensor(dtype, std::move(shape)), m_base(std::move(base))
    {
    }

    bool hasData() const override { return m_base->hasData(); }

private:
    void readElements(std::int64_t first, std::int64_t count, std::byte *out,
                      const Context &context) const override
    {
        const Buffer whole = m_base->read(first / 2, (first % 2 + count + 1) / 2, context);
        std::memcpy(out, whole.data() + bytesOf(dtype(), first % 2), bytesOf(dtype(), count));
    }

    TensorPtr m_base;
};

} // namespace

ChunkReader::ChunkReader(const Tensor &tensor, std::int64_t first, std::int64_t count, const Context &context,
                         Pace pace)
    : m_tensor(tensor), m_context(context), m_first(first), m_count(count), m_pace(pace),
      m_isPlain(count <= chunkLength || tensor.fileRange(first, count).has_value())
{
}

bool ChunkReader::next()
{
    m_start += m_length;
    if (m_start == m_count)
        return false;
    const bool isProbing = m_pace == Pace::Cautious && m_start < chunkLength;
    const std::int64_t end =
        isProbing ? std::max(m_start, std::int64_t{1}) * firstCautiousLength : m_start + chunkLength;
    m_length = std::min(end, m_count) - m_start;
    if (m_start == m_windowEnd) {
        // Only plain ranges are cheap to read piecemeal; a transposition needs large reads.
        const std::int64_t chunks = std::max<std::int64_t>(1, blockBytes / bytesOf(dtype(), chunkLength));
        const std::int64_t length =
            m_isPlain || isProbing ? m_length : std::min(chunks * chunkLength, m_count - m_start);
        reserve(m_window, bytesOf(dtype(), length));
        m_tensor.read(m_first + m_start, length, m_window.data(), m_context);
        m_windowStart = m_start;
        m_windowEnd = m_start + length;
    }
    return true;
}

std::span<const std::byte> ChunkReader::bytes() const
{
    return spanOf<std::byte>(m_window.data() + bytesOf(dtype(), m_start - m_windowStart),
                             bytesOf(dtype(), m_length));
}

bool ChunkReader::hasSameBytes(const ChunkReader &other) const
{
    return dtype() == other.dtype() && std::memcmp(bytes().data(), other.bytes().data(), bytes().size()) == 0;
}

std::span<const float> ChunkReader::floats()
{
    return spanOf<float>(convertedTo(DType::Float32), m_length);
}

std::span<const double> ChunkReader::doubles()
{
    return spanOf<double>(convertedTo(DType::Float64), m_length);
}

std::vector<long double> ChunkReader::longDoubles()
{
    const auto widened = [](auto numbers) {
        return std::vector<long double>(numbers.begin(), numbers.end());
    };
    if (dtype() == DType::Int64)
        return widened(spanOf<std::int64_t>(bytes().data(), m_length));
    if (dtype() == DType::UInt64)
        return widened(spanOf<std::uint64_t>(bytes().data(), m_length));
    return widened(doubles());
}

const std::byte *ChunkReader::convertedTo(DType wanted)
{
    if (dtype() == wanted)
        return bytes().data();
    reserve(m_converted, bytesOf(wanted, m_length));
    const std::int64_t done =
        wanted == DType::Float32
            ? widenToFloats(bytes().data(), dtype(), m_converted.as<float>().data(), m_length)
            : 0;
    castElements(bytes().data() + bytesOf(dtype(), done), dtype(), m_converted.data() + bytesOf(wanted, done),
                 wanted, m_length - done);
    return m_converted.data();
}

bool fitsInFloat(DType dtype)
{
    return dtype == DType::Float32 || bitsOf(dtype) <= 16;
}

TensorPtr realParts(TensorPtr tensor)
{
    const DType dtype = tensor->dtype();
    if (!isComplex(dtype))
        return tensor;
    Shape shape = tensor->shape();
    shape.push_back(2);
    const DType part = dtype == DType::Complex32   ? DType::Float16
                       : dtype == DType::Complex64 ? DType::Float32
                                                   : DType::Float64;
    return std::make_shared<RealParts>(std::move(tensor), part, std::move(shape));
}

bool holdsNumbers(const Tensor &tensor)
{
    return tensor.hasData() && (isReal(tensor.dtype()) || isComplex(tensor.dtype()));
}

} // namespace tensorgraft
