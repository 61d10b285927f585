#pragma once

#include <QStringList>

namespace tensorgraft {

/// Checkpoints and recipes, the latest first.
QStringList recentFiles();
void noteRecentFile(const QString &path);
/// With `~` for the home folder, and cut in the middle when it is long.
QString shortPath(const QString &path);

/// The last name in the path of a file or a folder, for showing.
QString nameOfFile(const QString &path);

} // namespace tensorgraft
