#include "core/diff/arithmetic_fit.h"

#include "core/diff/rounding.h"
#include "core/stats/chunk_reader.h"

#include <array>
#include <charconv>
#include <cmath>

// Each pair of elements allows an interval of numbers. Their intersection both finds the number and proves
// it.
namespace tensorgraft {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

double withDigits(double value, int digits)
{
    std::array<char, 32> text{};
    const auto end =
        std::to_chars(text.data(), text.data() + text.size(), value, std::chars_format::general, digits);
    std::from_chars(text.data(), end.ptr, value);
    return value;
}

class Interval {
public:
    void narrowTo(double low, double high)
    {
        m_low = std::max(m_low, low);
        m_high = std::min(m_high, high);
    }
    void narrowAround(double centre, double radius)
    {
        if (std::isfinite(centre))
            narrowTo(centre - radius, centre + radius);
        else
            narrowTo(infinity, -infinity);
        m_radii += radius;
        ++m_count;
    }

    bool isEmpty() const { return m_low > m_high; }

    bool liesNear(double number) const { return std::max(number - m_low, m_high - number) <= margin(); }

    /// Empty unless it stands well clear of `neutral`, the number that would change nothing.
    std::optional<double> shortest(double neutral, bool viaFloat) const
    {
        const double middle = m_low / 2 + m_high / 2;
        if (isEmpty() || !std::isfinite(middle) || std::abs(middle - neutral) <= margin())
            return std::nullopt;
        for (int digits = 1; digits < 17; ++digits) {
            const double number = withDigits(middle, digits);
            if (contains(number) || (viaFloat && contains(static_cast<float>(number))))
                return number;
        }
        return middle;
    }

private:
    /// What rounding and noise may amount to.
    double margin() const { return 6 * m_radii / m_count; }
    bool contains(double number) const { return number >= m_low && number <= m_high; }

    double m_low = -infinity;
    double m_high = infinity;
    double m_radii = 0;
    double m_count = 0;
};

class Fit {
public:
    Fit(const Tensor &a, const Tensor &b)
        : m_a(a), m_b(b), m_roundingA(a.dtype()), m_roundingB(b.dtype()),
          m_slack(bitsOf(b.dtype()) < 32 ? 0x1p-24 : 0x1p-51)
    {
    }

    std::optional<double> factor(const Context &context)
    {
        double largestFromZero = 0;
        const auto found = find(1, context, [&](double a, double b) {
            if (std::isinf(a)) {
                narrowBoth(a == b ? 0 : -infinity, a == b ? infinity : 0);
            } else if (a == 0) {
                largestFromZero = std::max(largestFromZero, std::abs(b));
            } else {
                const double ratio = b / a;
                narrowAround(ratio, errorOfB(b) / std::abs(a), std::abs(ratio / a) * m_roundingA.around(a));
            }
        });
        if (!found || largestFromZero > 2 * std::abs(*found) * m_roundingA.around(0))
            return std::nullopt;
        int exponent = 0;
        return *found != 0 && (std::abs(std::frexp(*found, &exponent)) == 0.5 || isEvidence(context))
                   ? found
                   : std::nullopt;
    }

    std::optional<double> offset(const Context &context)
    {
        const auto found = find(0, context, [&](double a, double b) {
            if (!std::isinf(a))
                narrowAround(b - a, errorOfB(b) + std::abs(a) * 0x1p-52, m_roundingA.around(a));
            else if (a != b)
                narrowBoth(infinity, -infinity);
        });
        return found && (std::abs(*found) == 1 || isEvidence(context)) ? found : std::nullopt;
    }

private:
    template <typename Constrain>
    std::optional<double> find(double neutral, const Context &context, Constrain constrain)
    {
        ChunkReader chunkA(m_a, context, ChunkReader::Pace::Cautious);
        ChunkReader chunkB(m_b, context, ChunkReader::Pace::Cautious);
        while (!m_loose.isEmpty() && !best().liesNear(neutral) && chunkA.next() && chunkB.next()) {
            const auto as = chunkA.doubles();
            const auto bs = chunkB.doubles();
            for (std::size_t i = 0; i < as.size(); ++i) {
                if (std::isnan(as[i]) != std::isnan(bs[i]) || std::isinf(as[i]) != std::isinf(bs[i]))
                    return std::nullopt;
                if (!std::isnan(as[i]))
                    constrain(as[i], bs[i]);
            }
        }
        return best().shortest(neutral, m_b.dtype() != DType::Float64);
    }

    const Interval &best() const { return m_tight.isEmpty() ? m_loose : m_tight; }

    double errorOfB(double b) const { return m_roundingB.around(b) + std::abs(b) * m_slack; }

    void narrowAround(double centre, double fromB, double fromA)
    {
        m_tight.narrowAround(centre, fromB);
        m_loose.narrowAround(centre, 2 * (fromB + fromA));
    }

    void narrowBoth(double low, double high)
    {
        m_tight.narrowTo(low, high);
        m_loose.narrowTo(low, high);
    }

    /// Without it, only the numbers that conventions use are believed: powers of two, and an offset of one.
    bool isEvidence(const Context &context) const { return isVaried(m_a, context) && isVaried(m_b, context); }

    const Tensor &m_a;
    const Tensor &m_b;
    Rounding m_roundingA;
    Rounding m_roundingB;
    /// Narrow dtypes compute in float32 and so round twice; and our own doubles round too.
    double m_slack;
    /// If B was made from A in one step; and if A was made from B, or in two steps.
    Interval m_tight;
    Interval m_loose;
};

} // namespace

std::optional<double> findFactor(const Tensor &a, const Tensor &b, const Context &context)
{
    return Fit(a, b).factor(context);
}

std::optional<double> findOffset(const Tensor &a, const Tensor &b, const Context &context)
{
    return Fit(a, b).offset(context);
}

} // namespace tensorgraft
