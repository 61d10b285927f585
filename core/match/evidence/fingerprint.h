#pragma once

#include "core/tensor/tensor.h"

#include <array>
#include <limits>
#include <map>

namespace tensorgraft::matching {

/// Sums over some of a tensor's finite values, taken around an origin that all its parts share.
struct Moments {
    double count = 0;
    std::array<double, 4> powers = {};
    double least = std::numeric_limits<double>::infinity();
    double most = -std::numeric_limits<double>::infinity();
    double origin = 0;

    void add(const Moments &other);
};

/// Of the whole, for a tensor of real numbers.
Moments momentsOf(const Tensor &tensor, const Context &context);
/// One for each position along the axis.
std::vector<Moments> momentsAlong(const Tensor &tensor, std::size_t axis, const Context &context);

/// The form of a distribution of values: what no order, scale or offset changes, and a cast only a little.
class Fingerprint {
public:
    Fingerprint(const Moments &moments, DType dtype);

    /// False for a constant, which says nothing about where it came from.
    bool isVaried() const { return m_deviation > 0; }
    /// Empty when rounding cannot explain the difference.
    std::optional<double> distanceTo(const Fingerprint &other) const;

    double kurtosis() const { return m_form[0]; }
    /// How far rounding can have moved the kurtosis.
    double slack() const { return m_slack; }

private:
    /// Kurtosis, skewness, and the far and near extremes in deviations.
    std::array<double, 4> m_form = {};
    double m_mean = 0;
    double m_deviation = 0;
    double m_count = 0;
    /// The rounding error of one value, in deviations.
    double m_error = 0;
    double m_slack = 0;
};

/// Finds like fingerprints without trying all pairs.
class FingerprintIndex {
public:
    void add(std::int64_t elements, const Fingerprint &print, std::size_t id);
    /// The few likeliest, the nearest first.
    std::vector<std::size_t> near(std::int64_t elements, const Fingerprint &print) const;
    std::vector<std::int64_t> elementCounts() const;
    /// For one of those: how many have it.
    std::int64_t countWith(std::int64_t elements) const;

private:
    struct Shelf {
        std::multimap<double, std::pair<Fingerprint, std::size_t>> byKurtosis;
        double slack = 0;
    };

    std::map<std::int64_t, Shelf> m_shelves;
};

} // namespace tensorgraft::matching
