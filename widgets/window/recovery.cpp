#include "widgets/window/recovery.h"

#include "widgets/common/message_bar.h"
#include "widgets/common/plain_text.h"
#include "widgets/document/document.h"

#include <QDir>
#include <QJsonDocument>
#include <QJsonObject>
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

struct Abandoned {
    QString path;
    QJsonObject copy;
};

/// The newest; its path is empty when there is none.
Abandoned findAbandoned()
{
    for (const QFileInfo &entry : recoveryFolder().entryInfoList({"*.json"}, QDir::Files, QDir::Time)) {
        QFile file(entry.filePath());
        if (!lockFor(entry.filePath())->tryLock() || !file.open(QIODevice::ReadOnly))
            continue;
        if (const QJsonObject copy = QJsonDocument::fromJson(file.readAll()).object();
            copy["text"].isString())
            return {entry.filePath(), copy};
    }
    return {};
}

} // namespace

Recovery::Recovery(Document &document, Notices &notices, Guard guard, QObject *parent)
    : QObject(parent), m_document(document), m_notices(notices), m_guard(std::move(guard)),
      m_path(recoveryFolder().filePath(QUuid::createUuid().toString(QUuid::WithoutBraces) + ".json")),
      m_lock(lockFor(m_path))
{
    m_writer.setMaxThreadCount(1);
    m_pause.setSingleShot(true);
    m_pause.setInterval(pauseMs);
    const auto writeSoon = [this] {
        if (!m_pause.isActive())
            m_pause.start();
    };
    connect(&document, &Document::textChanged, this, writeSoon);
    connect(&document, &Document::pathsChanged, this, writeSoon);
    connect(&m_pause, &QTimer::timeout, this, &Recovery::writeCopy);
    offerAbandoned();
}

Recovery::~Recovery() = default;

void Recovery::discardCopy()
{
    m_pause.stop();
    m_writer.start([path = m_path] { QFile::remove(path); });
}

void Recovery::writeCopy()
{
    if (!m_document.isModified()) {
        discardCopy();
        return;
    }
    const QJsonObject copy{{"source", m_document.path(Side::Source)},
                           {"target", m_document.path(Side::Target)},
                           {"recipe", m_document.recipePath()},
                           {"text", QString::fromStdString(m_document.text())}};
    m_writer.start([this, copy] {
        recoveryFolder().mkpath(".");
        QSaveFile file(m_path);
        if ((m_lock->isLocked() || m_lock->tryLock()) && file.open(QIODevice::WriteOnly) &&
            file.write(QJsonDocument(copy).toJson()) > 0)
            file.commit();
    });
}

void Recovery::offerAbandoned()
{
    m_finder.start(
        [](const Context &) { return findAbandoned(); },
        [this](const Outcome<Abandoned> &outcome) {
            if (!outcome.value || outcome.value->path.isEmpty())
                return;
            const Abandoned found = *outcome.value;
            const auto discard = [this, found] { m_writer.start([found] { QFile::remove(found.path); }); };
            const auto recover = [this, found] {
                const QString source = found.copy["source"].toString();
                const QString target = found.copy["target"].toString();
                m_document.recoverRecipe(found.copy["text"].toString().toStdString(),
                                         found.copy["recipe"].toString());
                if (!source.isEmpty())
                    m_document.open(Side::Source, source);
                if (target.isEmpty())
                    m_document.closeTarget();
                else
                    m_document.open(Side::Target, target);
                // The copy becomes this window's, so that there is no moment without one.
                m_writer.start([this, found] {
                    if (m_lock->isLocked() || m_lock->tryLock()) {
                        QFile::remove(m_path);
                        QFile::rename(found.path, m_path);
                    }
                });
            };
            const QString name =
                displayText(QFileInfo(found.copy["source"].toString()).fileName().toStdString());
            m_notices.post(
                tr("Recovery"),
                {Message::Tone::Warning,
                 tr("Tensorgraft ended before a recipe for %1 was saved.").arg(name),
                 {{tr("Recover"), [this, recover] { m_guard(recover); }}, {tr("Discard"), discard}}});
        });
}

} // namespace tensorgraft
