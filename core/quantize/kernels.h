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

/// The side of a block of float8 that has one scale.
constexpr std::int64_t float8BlockSide = 128;

/// Both take a part of one row, which crosses `blocks` blocks. Raises each block's `largest` to its
/// magnitudes here.
void raiseToMagnitudes(const float *values, std::int64_t blocks, float *largest);
/// E4M3 of the values, each times its block's factor.
void encodeFloat8(const float *values, std::int64_t blocks, const float *factors, std::uint8_t *out);

} // namespace tensorgraft
