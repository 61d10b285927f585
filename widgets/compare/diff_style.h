#pragma once

#include "core/diff/diff.h"

#include <QColor>
#include <QVariant>

// How Compare's views show a status: always by glyph as well as by colour.
namespace tensorgraft {

QString glyphOf(DiffStatus status);
/// "≠ changed".
QString labelOf(DiffStatus status);
/// For text, in the application's palette.
QColor colourOf(DiffStatus status);

/// Empty while nothing has been compared.
std::optional<DiffStatus> worstOf(const DiffSummary &summary);
/// For sorting: the relative L2, and infinity for a disagreement that has no measure.
double sizeOfChange(const DiffSummary &summary);
/// The background for a relative L2: deeper for each power of ten, from a millionth to the whole.
QVariant tintFor(double change);

} // namespace tensorgraft
