#include "widgets/plots/colours.h"

#include "widgets/common/theme.h"

#include <QPalette>

#include <algorithm>
#include <cmath>

namespace tensorgraft {

ColourMap sequentialMap()
{
    // Viridis.
    return {QColor(0x440154), QColor(0x3b528b), QColor(0x21918c), QColor(0x5ec962), QColor(0xfde725)};
}

ColourMap divergingMap(const QPalette &palette)
{
    if (isDark(palette))
        return {QColor(0xa8d4ff), QColor(0x2f78c4), QColor(0x18181b), QColor(0xc4622a), QColor(0xffd09a)};
    return {QColor(0x123f7c), QColor(0x5a9fd0), QColor(0xf6f6f4), QColor(0xe58450), QColor(0x8c1a14)};
}

QColor colourAt(const ColourMap &map, double position)
{
    const double place = std::clamp(position, 0.0, 1.0) * static_cast<double>(map.size() - 1);
    const qsizetype below = std::min(static_cast<qsizetype>(place), map.size() - 2);
    return blended(map[below], map[below + 1], place - static_cast<double>(below));
}

QColor nonFiniteColour()
{
    return {255, 0, 220};
}

QColor seriesColour(std::size_t index, const QPalette &palette)
{
    constexpr std::array<QRgb, 3> onLight = {0x0068a8, 0xc05000, 0x00805c};
    constexpr std::array<QRgb, 3> onDark = {0x56b4e9, 0xf0a020, 0x30c49a};
    return {(isDark(palette) ? onDark : onLight).at(index % onLight.size())};
}

QRgb colourOf(const std::array<float, 3> &components)
{
    if (!std::ranges::all_of(components, [](float value) { return std::isfinite(value); }))
        return nonFiniteColour().rgb();
    const auto level = [](float value) { return qRound(127.5F * (1 + std::clamp(value, -1.0F, 1.0F))); };
    return qRgb(level(components[0]), level(components[1]), level(components[2]));
}

QColor blended(const QColor &from, const QColor &to, double share)
{
    const auto mix = [=](int a, int b) { return qRound(a + (b - a) * share); };
    return {mix(from.red(), to.red()), mix(from.green(), to.green()), mix(from.blue(), to.blue())};
}

} // namespace tensorgraft
