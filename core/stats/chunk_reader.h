#pragma once

#include "core/tensor/tensor.h"

#include <span>

namespace tensorgraft {

/// Walks a range of a tensor in chunks that stay in the cache. Two readers of one range and pace
/// give chunks of the same lengths, whatever their dtypes.
class ChunkReader {
public:
    enum class Pace {
        Steady,
        /// Starts with a few elements, for a check that is likely to fail at once.
        Cautious,
    };
    static constexpr std::int64_t firstCautiousLength = 32;

    ChunkReader(const Tensor &tensor, std::int64_t first, std::int64_t count, const Context &context,
                Pace pace = Pace::Steady);
    ChunkReader(const Tensor &tensor, const Context &context, Pace pace = Pace::Steady)
        : ChunkReader(tensor, 0, tensor.count(), context, pace)
    {
    }

    /// Moves to the next chunk; false at the end.
    bool next();

    DType dtype() const { return m_tensor.dtype(); }
    std::int64_t length() const { return m_length; }
    std::span<const std::byte> bytes() const;
    bool hasSameBytes(const ChunkReader &other) const;

    /// For real dtypes. Each is valid until the next call of any.
    std::span<const float> floats();
    std::span<const double> doubles();
    /// Slow, but exact for 64-bit integers, and with room for the square of any double.
    std::vector<long double> longDoubles();

private:
    const std::byte *convertedTo(DType wanted);

    const Tensor &m_tensor;
    const Context &m_context;
    std::int64_t m_first;
    std::int64_t m_count;
    Pace m_pace;
    bool m_isPlain;

    // Counted from m_first. The window is what was read, and holds the chunk.
    std::int64_t m_start = 0;
    std::int64_t m_length = 0;
    std::int64_t m_windowStart = 0;
    std::int64_t m_windowEnd = 0;
    Buffer m_window;
    Buffer m_converted;
};

/// Whether float32 holds every value of a real dtype.
bool fitsInFloat(DType dtype);

/// A complex tensor as a real one with a last axis of two; any other as it is.
TensorPtr realParts(TensorPtr tensor);

/// Whether there are values, and they are real or complex numbers.
bool holdsNumbers(const Tensor &tensor);

} // namespace tensorgraft
