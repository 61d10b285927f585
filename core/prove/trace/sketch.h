#pragma once

#include <cstdint>
#include <optional>
#include <span>

namespace tensorgraft::proving {

/// Attention masks add this or less, and would hide the values beside them.
constexpr float maskLevel = -9000;

/// A few statistics of a value that do not depend on the order of its elements, and so not on its layout.
struct Sketch {
    std::int64_t count = 0;
    double mean = 0;
    double meanAbsolute = 0;
    double meanSquare = 0;
    double meanSignedSquare = 0;
    /// The same two after squashing, which outliers do not rule.
    double squashedMean = 0;
    double squashedAbsolute = 0;
    double largest = 0;
    double smallest = 0;
    /// Indices and one-hot rows look alike whatever made them.
    bool isWhole = false;
};

/// None for a value that shows nothing: one that is tiny, nearly constant or holds NaN.
std::optional<Sketch> sketchOf(std::span<const float> elements);

/// Relative, and for two sketches of one count.
double distance(const Sketch &a, const Sketch &b);

} // namespace tensorgraft::proving
