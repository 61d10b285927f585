#include "widgets/window/recovery.h"

#include "core/storage/hub_name.h"
#include "widgets/document/document.h"

#include <QDir>
#include <QJsonArray>
#include <QJsonDocument>
#include <QLockFile>
#include <QSaveFile>
#include <QStandardPaths>
#include <QUuid>

namespace tensorgraft {
namespace {

constexpr int pauseMs = 500;

QDir recoveryFolder()
{
    return QStandardPaths::writableLocation(QStandardPaths::AppLocalDataLocation) + "/recovery";
}

std::unique_ptr<QLockFile> lockFor(const QString &copy)
{
    auto lock = std::make_unique<QLockFile>(copy + ".lock");
    // Only the death of its process frees it.
    lock->setStaleLockTime(0);
    return lock;
}

/// Without the device, whose number may change with a restart. On the Hub the inode stands for the commit.
QString versionOf(const FileStamp &file)
{
    return QString("%1 %2 %3").arg(file.size).arg(file.modifiedNanoseconds).arg(file.inode);
}

QJsonObject versionsOf(const std::vector<FileStamp> &files)
{
    QJsonObject versions;
    for (const FileStamp &file : files)
        versions.insert(QString::fromStdString(file.path), versionOf(file));
    return versions;
}

/// The Hub is not asked yet.
bool hasChangedFiles(const QJsonObject &versions)
{
    return std::ranges::any_of(versions.keys(), [&](const QString &path) {
        if (isHubPath(path.toStdString()))
            return false;
        const std::optional<FileStamp> file = FileStamp::of(path.toStdString());
        return !file || versionOf(*file) != versions[path].toString();
    });
}

bool hasFilesOf(const Document &document, const AbandonedCopy &abandoned)
{
    const QJsonObject &copy = abandoned.content;
    const QJsonObject versions = copy["files"].toObject();
    const auto isAsItWas = [&](const FileStamp &file) {
        // The first release's copies list no versions.
        if (!copy.contains("files"))
            return file.modifiedNanoseconds <= abandoned.writtenNanoseconds;
        return versions[QString::fromStdString(file.path)].toString() == versionOf(file);
    };
    return document.path(Side::Source) == copy["source"].toString() &&
           document.path(Side::Target) == copy["target"].toString() &&
           document.addedPaths().size() == copy["added"].toArray().size() &&
           std::ranges::all_of(document.checkpointStamps(), isAsItWas);
}

} // namespace

std::vector<AbandonedCopy> findAbandonedCopies()
{
    std::vector<AbandonedCopy> copies;
    for (const QFileInfo &entry :
         recoveryFolder().entryInfoList({"*.json"}, QDir::Files, QDir::Time | QDir::Reversed)) {
        QFile file(entry.filePath());
        if (!lockFor(entry.filePath())->tryLock() || !file.open(QIODevice::ReadOnly))
            continue;
        if (const QJsonObject copy = QJsonDocument::fromJson(file.readAll()).object();
            copy["text"].isString())
            copies.push_back(
                {entry.filePath(), copy, hasChangedFiles(copy["files"].toObject()),
                 FileStamp::of(entry.filePath().toStdString()).value_or(FileStamp()).modifiedNanoseconds});
    }
    return copies;
}

Recovery::Recovery(Document &document)
    : m_document(document),
      m_path(recoveryFolder().filePath(QUuid::createUuid().toString(QUuid::WithoutBraces) + ".json")),
      m_lock(lockFor(m_path))
{
    m_pause.setSingleShot(true);
    m_pause.setInterval(pauseMs);
    const auto follow = [this] {
        // At once, since edits that were saved in place must not be recovered and applied again.
        if (!m_document.isModified())
            m_writer.start([path = m_path] { QFile::remove(path); });
        if (!m_pause.isActive())
            m_pause.start();
    };
    connect(&document, &Document::textChanged, this, follow);
    connect(&document, &Document::pathsChanged, this, follow);
    connect(&m_pause, &QTimer::timeout, this, &Recovery::writeCopy);
}

Recovery::~Recovery()
{
    // Unlocking deletes a file, and must follow the last write.
    m_writer.start([lock = std::move(m_lock)] { lock->unlock(); });
}

void Recovery::adopt(const AbandonedCopy &copy, const std::function<void()> &refused)
{
    const auto field = [&](const char *name) { return copy.content[name].toString(); };
    if (!field("source").isEmpty())
        m_document.open(Side::Source, field("source"), field("source_variant"));
    if (const QStringList added = copy.content["added"].toVariant().toStringList(); !added.isEmpty())
        m_document.restoreSources(added);
    if (!field("target").isEmpty())
        m_document.open(Side::Target, field("target"), field("target_variant"));
    // Judged by what was opened, since a file may have changed while the offer stood.
    m_document.openAside({}, [this, copy, refused](const std::vector<PlanSource> &) {
        if (!hasFilesOf(m_document, copy)) {
            m_document.newRecipe();
            refused();
            return;
        }
        m_adoptedPath = copy.path;
        m_document.recoverRecipe(copy.text(), copy.content["recipe"].toString());
    });
}

void Recovery::discardCopy()
{
    m_pause.stop();
    m_writer.start([path = m_path, adopted = std::exchange(m_adoptedPath, {})] {
        QFile::remove(path);
        if (!adopted.isEmpty())
            QFile::remove(adopted);
    });
}

void Recovery::writeCopy()
{
    // The recipe of an adopted copy is still on its way.
    if (!m_adoptedPath.isEmpty() && m_document.isBusy()) {
        m_pause.start();
        return;
    }
    if (!m_document.isModified()) {
        discardCopy();
        return;
    }
    const QJsonObject copy{{"source", m_document.path(Side::Source)},
                           {"source_variant", m_document.variant(Side::Source)},
                           {"added", QJsonArray::fromStringList(m_document.addedPaths())},
                           {"target", m_document.path(Side::Target)},
                           {"target_variant", m_document.variant(Side::Target)},
                           {"files", versionsOf(m_document.checkpointStamps())},
                           {"recipe", m_document.recipePath()},
                           {"text", QString::fromStdString(m_document.text())}};
    m_writer.start([path = m_path, lock = m_lock, copy, adopted = std::exchange(m_adoptedPath, {})] {
        recoveryFolder().mkpath(".");
        QSaveFile file(path);
        if ((lock->isLocked() || lock->tryLock()) && file.open(QIODevice::WriteOnly) &&
            file.write(QJsonDocument(copy).toJson()) > 0 && file.commit() && !adopted.isEmpty())
            QFile::remove(adopted);
    });
}

} // namespace tensorgraft
