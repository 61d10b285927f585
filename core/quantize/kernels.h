#pragma once

#include "core/quantize/ggml_blocks.h"

// The loops of quantising. They use no fused multiplication, and never add across a vector, so that every
// processor gives the same bits.
namespace tensorgraft {

/// Tests ask for the baseline, to compare the two.
enum class Instructions : std::uint8_t { Best, Baseline };

/// The largest absolute value; NaN if there is one.
float largestMagnitude(const float *values, std::int64_t count);

/// Both take values that the type can hold. Blocks of 32, each with a scale from its extremes.
void encodePlainBlocks(GgmlType type, const float *values, std::int64_t blocks, std::uint8_t *out,
                       Instructions instructions = Instructions::Best);
/// K-quants: blocks of 256 in groups, whose scales are integers that a search picks.
void encodeKBlocks(GgmlType type, const float *values, std::int64_t blocks, std::uint8_t *out,
                   Instructions instructions = Instructions::Best);

} // namespace tensorgraft
