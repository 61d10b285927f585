#include "core/diff/difference.h"

#include "core/stats/chunk_reader.h"

#include <algorithm>
#include <cmath>

namespace tensorgraft {
namespace {

template <typename Number>
void add(PairSums<long double> &total, const PairSums<Number> &part)
{
    total.squaresA += part.squaresA;
    total.squaresB += part.squaresB;
    total.products += part.products;
    total.squaredErrors += part.squaredErrors;
    total.maxError = std::max<long double>(total.maxError, part.maxError);
    total.maxExcess = std::max<long double>(total.maxExcess, part.maxExcess);
}

template <typename Number>
bool areAlike(Number a, Number b)
{
    return a == b || (std::isnan(a) && std::isnan(b));
}

void countIfNonFinite(long double value, Difference::NonFinite &counts)
{
    if (!std::isfinite(value))
        ++(std::isnan(value) ? counts.nans : counts.infinities);
}

void addCarefully(Difference &total, const std::vector<long double> &as, const std::vector<long double> &bs,
                  double rtol)
{
    for (std::size_t i = 0; i < as.size(); ++i) {
        const long double a = as[i];
        const long double b = bs[i];
        if (std::isfinite(a) && std::isfinite(b)) {
            const long double error = std::abs(a - b);
            add<long double>(total.sums,
                             {a * a, b * b, a * b, error * error, error, error - rtol * std::abs(b)});
        } else {
            countIfNonFinite(a, total.inA);
            countIfNonFinite(b, total.inB);
            total.nonFiniteMismatches += areAlike(a, b) ? 0 : 1;
        }
    }
}

/// Empty when doubles will not do: for NaN and Inf, 64-bit integers, and squares beyond their range.
std::optional<PairSums<double>> quickSums(ChunkReader &a, ChunkReader &b, double rtol)
{
    const auto isLongInteger = [](DType dtype) { return isInteger(dtype) && bitsOf(dtype) == 64; };
    if (isLongInteger(a.dtype()) || isLongInteger(b.dtype()))
        return std::nullopt;
    const bool asFloats = fitsInFloat(a.dtype()) && fitsInFloat(b.dtype());
    const PairSums<double> sums =
        asFloats ? pairSumsOf(a.floats(), b.floats(), rtol) : pairSumsOf(a.doubles(), b.doubles(), rtol);
    if (!std::isfinite(sums.squaresA + sums.squaresB + sums.squaredErrors) ||
        (!asFloats && std::min(sums.squaresA, sums.squaresB) < 1e-250))
        return std::nullopt;
    return sums;
}

class Subtracted final : public Tensor {
public:
    Subtracted(TensorPtr a, TensorPtr b)
        : Tensor(DType::Float64, a->shape()), m_a(std::move(a)), m_b(std::move(b))
    {
    }

private:
    void readElements(std::int64_t first, std::int64_t count, std::byte *out,
                      const Context &context) const override
    {
        auto *result = reinterpret_cast<double *>(out);
        ChunkReader a(*m_a, first, count, context);
        ChunkReader b(*m_b, first, count, context);
        while (a.next() && b.next()) {
            result = std::ranges::transform(a.doubles(), b.doubles(), result, [](double x, double y) {
                         return areAlike(x, y) ? 0 : x - y;
                     }).out;
        }
    }

    TensorPtr m_a;
    TensorPtr m_b;
};

} // namespace

double Difference::relativeL2() const
{
    if (sums.squaredErrors == 0)
        return 0;
    return static_cast<double>(
        std::sqrt(sums.squaredErrors / (sums.squaresB > 0 ? sums.squaresB : sums.squaresA)));
}

double Difference::cosine() const
{
    if (sums.squaredErrors == 0)
        return 1;
    const long double norms = std::sqrt(sums.squaresA) * std::sqrt(sums.squaresB);
    return norms > 0 ? std::clamp(static_cast<double>(sums.products / norms), -1.0, 1.0) : 0;
}

Difference &Difference::operator+=(const Difference &other)
{
    add(sums, other.sums);
    inA = {inA.nans + other.inA.nans, inA.infinities + other.inA.infinities};
    inB = {inB.nans + other.inB.nans, inB.infinities + other.inB.infinities};
    nonFiniteMismatches += other.nonFiniteMismatches;
    sameBits = sameBits && other.sameBits;
    return *this;
}

Difference differenceOf(const Tensor &a, const Tensor &b, std::int64_t first, std::int64_t count, double rtol,
                        const Context &context)
{
    Difference total{.sameBits = a.dtype() == b.dtype()};
    ChunkReader chunkA(a, first, count, context);
    ChunkReader chunkB(b, first, count, context);
    while (chunkA.next() && chunkB.next()) {
        total.sameBits = total.sameBits && chunkA.hasSameBytes(chunkB);
        if (const auto sums = quickSums(chunkA, chunkB, rtol))
            add(total.sums, *sums);
        else
            addCarefully(total, chunkA.longDoubles(), chunkB.longDoubles(), rtol);
    }
    return total;
}

TensorPtr subtracted(TensorPtr a, TensorPtr b)
{
    return std::make_shared<Subtracted>(std::move(a), std::move(b));
}

} // namespace tensorgraft
