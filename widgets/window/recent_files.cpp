#include "widgets/window/recent_files.h"

#include "core/base/installation.h"
#include "widgets/common/plain_text.h"

#include <QDir>
#include <QSettings>

namespace tensorgraft {
namespace {

const char *const settingsKey = "recentFiles";
constexpr int mostRecentFiles = 10;
constexpr int longestPath = 70;

} // namespace

QStringList recentFiles()
{
    return QSettings().value(settingsKey).toStringList();
}

void noteRecentFile(const QString &path)
{
    if (path.startsWith(QDir::cleanPath(QString::fromStdString(resourcePath("demo")))))
        return;
    QStringList paths = recentFiles();
    paths.removeAll(path);
    paths.prepend(path);
    QSettings().setValue(settingsKey, paths.mid(0, mostRecentFiles));
}

QString nameOfFile(const QString &path)
{
    return displayText(path.section('/', -1, -1, QString::SectionSkipEmpty).toStdString());
}

QString shortPath(const QString &path)
{
    const bool isAtHome = path.startsWith(QDir::homePath() + '/');
    const QString text =
        displayText((isAtHome ? '~' + path.mid(QDir::homePath().size()) : path).toStdString());
    return text.size() <= longestPath ? text
                                      : text.left(longestPath / 3) + "…" + text.right(2 * longestPath / 3);
}

} // namespace tensorgraft
