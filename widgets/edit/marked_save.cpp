#include "widgets/edit/marked_save.h"

#include <QDir>
#include <QJsonArray>
#include <QJsonDocument>
#include <QJsonObject>
#include <QSaveFile>
#include <QScopeGuard>
#include <QStandardPaths>
#include <QUuid>

namespace tensorgraft {
namespace {

QDir markFolder()
{
    return QStandardPaths::writableLocation(QStandardPaths::AppLocalDataLocation) + "/saves";
}

void tidy(const QString &mark, const std::string &folder, const std::vector<std::string> &written)
{
    try {
        if (jobs::tidyAfterSave(folder, written))
            QFile::remove(mark);
    } catch (const Error &) {
        // The mark stays for the next start.
        return;
    }
}

} // namespace

jobs::SaveInPlaceResult runMarked(const jobs::SaveInPlaceRequest &request,
                                  const jobs::SaveInPlaceResult &prepared, const Context &context)
{
    QJsonArray written;
    for (const std::string &path : prepared.written)
        written << QString::fromStdString(path);
    const QJsonObject mark{{"folder", QString::fromStdString(prepared.folder)}, {"written", written}};
    // A full home folder must not stop the save.
    markFolder().mkpath(".");
    QSaveFile file(markFolder().filePath(QUuid::createUuid().toString(QUuid::WithoutBraces) + ".json"));
    if (file.open(QIODevice::WriteOnly) && file.write(QJsonDocument(mark).toJson()) > 0)
        file.commit();
    const QScopeGuard unmark([&] { tidy(file.fileName(), prepared.folder, prepared.written); });
    return jobs::run(request, context);
}

void tidyAfterMarkedSaves()
{
    for (const QFileInfo &entry : markFolder().entryInfoList({"*.json"}, QDir::Files)) {
        QFile file(entry.filePath());
        if (!file.open(QIODevice::ReadOnly))
            continue;
        const QJsonObject mark = QJsonDocument::fromJson(file.readAll()).object();
        std::vector<std::string> written;
        for (const QString &path : mark["written"].toVariant().toStringList())
            written.push_back(path.toStdString());
        tidy(entry.filePath(), mark["folder"].toString().toStdString(), written);
    }
}

} // namespace tensorgraft
