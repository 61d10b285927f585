#pragma once

#include <cstdint>
#include <span>

// The loops of merging, on tiles that stay in the cache. Every processor gives the same bits.
namespace tensorgraft::merging {

using Floats = std::span<float>;
using ConstFloats = std::span<const float>;

/// out = keep * out + weight * values
void blend(Floats out, float keep, ConstFloats values, float weight);
bool areFinite(ConstFloats values);
double dotProduct(ConstFloats a, ConstFloats b);
double sumOfMagnitudes(ConstFloats values);

// A magnitude is compared as the bits of its float, which have the same order.

/// Its upper 15 bits, and then whether any lower one is set.
void coarseMagnitudes(ConstFloats values, std::uint16_t *out);
std::int64_t countMagnitudes(ConstFloats values, std::uint32_t least, std::uint32_t most);
void zeroBelow(Floats values, std::uint32_t least);

/// Keeps each with the chance `density + slope * ranks[i]`; `ranks` may be null. The draws are a function of
/// `stream` and of the position, which for the first value is `first`.
void zeroAtRandom(Floats values, std::uint64_t stream, std::int64_t first, float density, float slope,
                  const float *ranks);

/// The weighted changes of each sign, and their weights. All have the tile's length.
struct Votes {
    float *rises;
    float *riseWeights;
    float *falls;
    float *fallWeights;
};
void vote(const Votes &votes, ConstFloats changes, float factor, float weight);
/// Adds `lambda` times the changes whose sign has the larger sum, or with `normalize` their weighted mean.
void addElected(Floats out, const Votes &votes, bool normalize, float lambda);

} // namespace tensorgraft::merging
