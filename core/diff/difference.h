#pragma once

#include "core/stats/kernels.h"
#include "core/tensor/tensor.h"

namespace tensorgraft {

/// Two elements are close when |a - b| <= atol + rtol |b|.
struct Tolerance {
    double atol = 0;
    double rtol = 0;
};

/// How two tensors of one shape differ. The sums cover the places where both are finite.
struct Difference {
    struct NonFinite {
        std::int64_t nans = 0;
        std::int64_t infinities = 0;
    };

    PairSums<long double> sums;
    NonFinite inA;
    NonFinite inB;
    /// Places where one holds NaN or an infinity, and the other does not hold the same.
    std::int64_t nonFiniteMismatches = 0;
    bool sameBits = true;

    double maxAbs() const { return static_cast<double>(sums.maxError); }
    /// The norm of A - B over that of B, or over that of A where B is all zero.
    double relativeL2() const;
    /// One for two tensors of zeros, and zero when only one is.
    double cosine() const;
    /// `atol` goes with the `rtol` that it was measured with.
    bool isWithin(double atol) const { return nonFiniteMismatches == 0 && sums.maxExcess <= atol; }

    Difference &operator+=(const Difference &other);
};

/// Compares a range of two real tensors in one pass, on the calling thread.
Difference differenceOf(const Tensor &a, const Tensor &b, std::int64_t first, std::int64_t count, double rtol,
                        const Context &context = {});

/// Lazy A - B of two real tensors of one shape, as float64. Equal infinities, and two NaNs, give zero.
TensorPtr subtracted(TensorPtr a, TensorPtr b);

} // namespace tensorgraft
