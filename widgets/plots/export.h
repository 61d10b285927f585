#pragma once

#include <QString>

#include <functional>

class QWidget;

namespace tensorgraft {

/// Asks where, then writes the file whole or not at all. `content` runs on a worker. Returns at once.
/// The suffix of `suggestedName` is the file's type.
void exportFile(QWidget *owner, const QString &suggestedName, std::function<QByteArray()> content);

/// The widget as it looks now, as PNG.
void exportPicture(QWidget *widget);

/// Offers that, and copying the picture, in the widget's context menu.
void addPictureActions(QWidget *widget);

} // namespace tensorgraft
