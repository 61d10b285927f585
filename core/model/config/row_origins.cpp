#include "core/model/config/row_origins.h"

#include "core/tensor/cast.h"
#include "core/tensor/views.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <unordered_map>

namespace tensorgraft::config {
namespace {

using Row = std::span<const float>;

/// The first columns of a tensor's rows.
class Rows {
public:
    Rows(const TensorPtr &tensor, std::int64_t width, const Context &context) : m_width(width)
    {
        const std::int64_t rows = tensor->shape()[0];
        const TensorPtr part = sliced(reshaped(tensor, {rows, tensor->count() / rows}), 1, 0, width);
        constexpr std::int64_t step = blockBytes / 4;
        m_values.reserve(part->count());
        for (std::int64_t first = 0; first < part->count(); first += step)
            std::ranges::copy(readFloats(*part, first, std::min(step, part->count() - first), context),
                              std::back_inserter(m_values));
    }

    Row operator[](std::int64_t row) const { return Row(m_values).subspan(row * m_width, m_width); }

private:
    std::int64_t m_width;
    std::vector<float> m_values;
};

/// Rounding and scaling keep the signs.
std::uint64_t signsOf(Row row)
{
    std::uint64_t hash = 0;
    for (const float value : row)
        hash = hash * 3 + (std::signbit(value) ? 1 : 0);
    return hash;
}

/// One less the cosine, and below zero for equal rows. Short ones may share a direction by chance.
double distance(Row a, Row b)
{
    if (std::ranges::equal(a, b))
        return -1;
    const auto dot = [](Row x, Row y) {
        return std::inner_product(x.begin(), x.end(), y.begin(), 0.0, std::plus(),
                                  [](double one, double other) { return one * other; });
    };
    const double cosine = dot(a, b) / std::sqrt(dot(a, a) * dot(b, b));
    return a.size() < 8 || !std::isfinite(cosine) ? 1 : std::max(1 - cosine, 0.0);
}

bool hasRows(const TensorPtr &tensor)
{
    return tensor && tensor->rank() > 1 && tensor->count() > 0 && isFloating(tensor->dtype()) &&
           bitsOf(tensor->dtype()) >= 8 && tensor->hasData();
}

} // namespace

RowOrigins rowOrigins(const TensorPtr &was, const TensorPtr &is, const Context &context)
{
    RowOrigins origins(is && is->rank() > 0 && is->count() > 0 ? is->shape()[0] : 0, -1);
    if (was == is)
        std::iota(origins.begin(), origins.end(), 0);
    if (was == is || !hasRows(was) || !hasRows(is))
        return origins;
    const std::int64_t formerCount = was->shape()[0];
    const std::int64_t count = is->shape()[0];
    // A few columns tell the rows of a large table apart.
    const std::int64_t width =
        std::min({was->count() / formerCount, is->count() / count,
                  std::max<std::int64_t>(32, (1 << 20) / std::max(formerCount, count))});
    const Rows before(was, width, context);
    const Rows after(is, width, context);

    // Just enough for a cast to float8.
    constexpr double near = 0.004;
    // So that a table whose rows all have the same signs takes no longer than others.
    constexpr std::size_t mostAlike = 256;
    std::unordered_map<std::uint64_t, std::vector<std::int64_t>> bySigns;
    for (std::int64_t row = 0; row < formerCount; ++row) {
        if (std::vector<std::int64_t> &alike = bySigns[signsOf(before[row])]; alike.size() < mostAlike)
            alike.push_back(row);
    }
    for (std::int64_t row = 0; row < count; ++row) {
        const double own = row < formerCount ? distance(after[row], before[row]) : 1;
        origins[row] = own < near ? row : -1;
        const auto alike = own > 1e-9 ? bySigns.find(signsOf(after[row])) : bySigns.end();
        if (alike == bySigns.end())
            continue;
        // Another row must be clearly nearer than its own.
        double least = std::min(own / 4, near);
        for (const std::int64_t other : alike->second) {
            const double apart = distance(after[row], before[other]);
            // Equal rows tell nothing.
            if (apart <= least)
                origins[row] = apart < least ? other : -1;
            least = std::min(least, apart);
        }
    }
    return origins;
}

} // namespace tensorgraft::config
