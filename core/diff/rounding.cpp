#include "core/diff/rounding.h"

#include "core/stats/chunk_reader.h"

#include <cmath>

namespace tensorgraft {
namespace {

/// The bits of the mantissa, and the exponent of the smallest normal value.
std::pair<int, int> precisionOf(DType dtype)
{
    switch (dtype) {
    case DType::Float64: return {52, -1022};
    case DType::Float32: return {23, -126};
    case DType::Float16: return {10, -14};
    case DType::BFloat16: return {7, -126};
    case DType::Float8E4M3FN: return {3, -6};
    case DType::Float8E4M3FNUZ: return {3, -7};
    case DType::Float8E5M2: return {2, -14};
    case DType::Float8E5M2FNUZ: return {2, -15};
    default: return {0, -127};
    }
}

} // namespace

Rounding::Rounding(DType dtype)
    : m_halfStep(std::ldexp(0.5, -precisionOf(dtype).first)),
      m_smallestNormal(std::ldexp(1, precisionOf(dtype).second))
{
}

bool isVaried(const Tensor &tensor, const Context &context)
{
    // Few values suffice where a coincidence needs some twenty bits of each to agree.
    const std::size_t enough = bitsOf(tensor.dtype()) >= 32 ? 3 : 8;
    std::vector<double> seen;
    for (ChunkReader chunk(tensor, context, ChunkReader::Pace::Cautious); chunk.next();) {
        for (const double value : chunk.doubles()) {
            if (std::isfinite(value) && std::ranges::find(seen, value) == seen.end())
                seen.push_back(value);
            if (seen.size() == enough)
                return true;
        }
    }
    return false;
}

bool looksRounded(const Tensor &fine, const Tensor &coarse, DType dtype, const Context &context)
{
    constexpr int fewest = 8;
    constexpr int plenty = 1000;
    const Rounding rounding(dtype);
    double total = 0;
    int count = 0;
    ChunkReader fineChunk(fine, context, ChunkReader::Pace::Cautious);
    ChunkReader coarseChunk(coarse, context, ChunkReader::Pace::Cautious);
    while (count < plenty && fineChunk.next() && coarseChunk.next()) {
        const auto before = fineChunk.doubles();
        const auto after = coarseChunk.doubles();
        for (std::size_t i = 0; i < before.size(); ++i) {
            if (std::isfinite(after[i]) && after[i] != 0) {
                total += std::abs(before[i] - after[i]) / rounding.around(before[i]);
                ++count;
            }
        }
    }
    // Even errors average half the most that they can be.
    return count >= fewest && total / count > 0.35;
}

} // namespace tensorgraft
