#pragma once

#include "core/diff/rank_kernels.h"
#include "core/stats/eigen.h"

namespace tensorgraft {

/// The variance that float32 arithmetic leaves, as a share of a row's mean square.
constexpr float arithmeticNoise = 1e-9F;

/// Some rows of the difference of two matrices, each in units of its own rounding error.
class ChangeSample {
public:
    /// The rank that stands out from the rounding.
    struct Reading {
        std::int64_t rank = 0;
        /// The last singular value within the rank, over the next.
        double gap = 0;
        /// The first singular value over that in the middle of the rank.
        double decay = 0;
        /// The share of the energy that the rank holds.
        double explained = 0;
        /// The energy of the rest, over what rounding may give.
        double rest = 0;
    };

    /// Without scales, the columns count as they are.
    ChangeSample(std::int64_t height, std::int64_t width, Roundings roundings);

    /// Of whole rows.
    void add(std::span<const float> a, std::span<const float> b);

    std::int64_t height() const { return std::ssize(m_changes) / m_width; }
    bool isFinite() const { return m_isFinite; }
    /// Its lower triangle.
    std::vector<double> gram() const;
    Reading readingOf(const Eigensystem &system) const;
    /// The first right singular vectors, from the eigensystem of gram().
    std::vector<std::vector<float>> directions(const Eigensystem &system, std::int64_t count) const;
    /// The mean variance of each column's rounding; 1 on average.
    std::vector<float> columnNoise() const;
    /// The roundings, with the scales that make that the same for all.
    Roundings evened() const;

private:
    /// The columns from `first` on, as many as stay in the cache.
    std::vector<double> stripAt(std::int64_t first) const;

    std::int64_t m_width;
    Roundings m_roundings;
    std::vector<float> m_changes;
    std::vector<float> m_columnVariances;
    bool m_isFinite = true;
};

} // namespace tensorgraft
