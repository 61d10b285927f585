#pragma once

#include <QColor>
#include <QList>

#include <array>

class QPalette;

// The maps and the series can be told apart with any common colour blindness.
namespace tensorgraft {

/// Evenly spaced stops.
using ColourMap = QList<QColor>;

ColourMap sequentialMap();
/// Zero gets a colour near the palette's background.
ColourMap divergingMap(const QPalette &palette);
/// `position` runs from 0 to 1.
QColor colourAt(const ColourMap &map, double position);

/// For NaN and Inf; in none of the maps.
QColor nonFiniteColour();
/// For the first, second and third of several tensors; readable as text on the palette's background.
QColor seriesColour(std::size_t index, const QPalette &palette);

/// Red, green and blue from -1 to 1, with grey at zero.
QRgb colourOf(const std::array<float, 3> &components);

QColor blended(const QColor &from, const QColor &to, double share);

} // namespace tensorgraft
