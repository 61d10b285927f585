#include "core/match/shapes/token_grids.h"

#include "core/match/structure/layer_tree.h"

#include <fmt/core.h>

#include <cmath>

namespace tensorgraft::matching {
namespace {

/// The side of the square, or 0.
std::int64_t sideOf(std::int64_t count)
{
    const auto side =
        static_cast<std::int64_t>(std::llround(std::sqrt(std::max<double>(0, static_cast<double>(count)))));
    return side < std::int64_t{1} << 31 && side * side == count ? side : 0;
}

} // namespace

std::string Grids::describe() const
{
    const std::string more = extra == 0 ? "" : fmt::format("+{}", extra);
    return fmt::format("{0}x{0}{2} tokens against {1}x{1}{2}", from, to, more);
}

std::optional<Grids> gridsOf(const Shape &from, const Shape &to)
{
    const Shape a = squeezed(from);
    const Shape b = squeezed(to);
    if (a.size() != 2 || b.size() != 2 || a[1] != b[1] || from.size() > 3 || from.back() != a[1])
        return std::nullopt;
    for (std::int64_t extra = 0; extra <= 5; ++extra) {
        if (sideOf(a[0] - extra) > 1 && sideOf(b[0] - extra) > 1)
            return Grids{sideOf(a[0] - extra), sideOf(b[0] - extra), extra};
    }
    return std::nullopt;
}

} // namespace tensorgraft::matching
