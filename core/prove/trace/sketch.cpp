#include "core/prove/trace/sketch.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <tuple>

namespace tensorgraft::proving {
namespace {

constexpr std::size_t lanes = 16;
using Lanes = std::array<float, lanes>;

float unmasked(float x)
{
    return x <= maskLevel ? 0 : x;
}

/// The means of term(x) and of its absolute value. Short sums in float32 vectorise, and lose nothing.
template <typename Term>
std::pair<double, double> meansOf(std::span<const float> elements, const Term &term)
{
    constexpr std::size_t block = 16 * lanes;
    double total = 0;
    double absolute = 0;
    std::size_t at = 0;
    for (; at + block <= elements.size(); at += block) {
        Lanes sums{};
        Lanes sizes{};
        for (std::size_t row = at; row < at + block; row += lanes) {
            for (std::size_t lane = 0; lane < lanes; ++lane) {
                const float value = term(unmasked(elements.data()[row + lane]));
                sums.data()[lane] += value;
                sizes.data()[lane] += std::abs(value);
            }
        }
        for (std::size_t lane = 0; lane < lanes; ++lane) {
            total += sums[lane];
            absolute += sizes[lane];
        }
    }
    for (const float element : elements.subspan(at)) {
        const float value = term(unmasked(element));
        total += value;
        absolute += std::abs(value);
    }
    const auto count = static_cast<double>(elements.size());
    return {total / count, absolute / count};
}

std::pair<float, float> rangeOf(std::span<const float> elements)
{
    Lanes low;
    Lanes high;
    low.fill(std::numeric_limits<float>::max());
    high.fill(std::numeric_limits<float>::lowest());
    const auto add = [&](std::size_t lane, float element) {
        const float value = unmasked(element);
        low.data()[lane] = value < low.data()[lane] ? value : low.data()[lane];
        high.data()[lane] = value > high.data()[lane] ? value : high.data()[lane];
    };
    std::size_t at = 0;
    for (; at + lanes <= elements.size(); at += lanes) {
        for (std::size_t lane = 0; lane < lanes; ++lane)
            add(lane, elements.data()[at + lane]);
    }
    for (const float element : elements.subspan(at))
        add(0, element);
    return {std::ranges::min(low), std::ranges::max(high)};
}

} // namespace

std::optional<Sketch> sketchOf(std::span<const float> elements)
{
    constexpr std::size_t fewest = 4;
    constexpr double leastSpread = 1e-3;
    if (elements.size() < fewest)
        return std::nullopt;
    Sketch sketch{.count = std::ssize(elements)};
    std::tie(sketch.smallest, sketch.largest) = rangeOf(elements);
    std::tie(sketch.meanSignedSquare, sketch.meanSquare) =
        meansOf(elements, [](float x) { return x * std::abs(x); });
    if (!std::isnormal(sketch.meanSquare) ||
        sketch.largest - sketch.smallest <= leastSpread * std::sqrt(sketch.meanSquare))
        return std::nullopt;
    std::tie(sketch.mean, sketch.meanAbsolute) = meansOf(elements, [](float x) { return x; });
    std::tie(sketch.squashedMean, sketch.squashedAbsolute) =
        meansOf(elements, [scale = static_cast<float>(sketch.meanAbsolute)](float x) {
            return x / (scale + std::abs(x));
        });
    sketch.isWhole =
        std::ranges::all_of(elements, [](float x) { return unmasked(x) == std::trunc(unmasked(x)); });
    return sketch;
}

double distance(const Sketch &a, const Sketch &b)
{
    const double size = std::sqrt(b.meanSquare);
    // One element carries all of its rounding, where a mean averages that out.
    const auto apart = [&](double x, double y) { return std::abs(x - y) / (2 * (std::abs(y) + size)); };
    return std::max({std::abs(a.mean - b.mean) / b.meanAbsolute,
                     std::abs(a.meanAbsolute - b.meanAbsolute) / b.meanAbsolute,
                     std::abs(a.meanSquare - b.meanSquare) / (2 * b.meanSquare),
                     std::abs(a.meanSignedSquare - b.meanSignedSquare) / (2 * b.meanSquare),
                     std::abs(a.squashedMean - b.squashedMean),
                     std::abs(a.squashedAbsolute - b.squashedAbsolute), apart(a.largest, b.largest),
                     apart(a.smallest, b.smallest)});
}

} // namespace tensorgraft::proving
