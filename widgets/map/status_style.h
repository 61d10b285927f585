#pragma once

#include <QIcon>

namespace tensorgraft {

enum class Status : std::uint8_t;

/// In lower case: "missing".
QString nameOf(Status status);
QColor colorOf(Status status);
/// Each has a shape of its own, so that colour is never the only sign.
QIcon glyphOf(Status status);

} // namespace tensorgraft
