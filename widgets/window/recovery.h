#pragma once

#include "widgets/jobs/worker_pool.h"

#include <QJsonObject>
#include <QTimer>

#include <memory>

class QLockFile;

namespace tensorgraft {

class Document;

/// The copy of a document whose window did not close in order.
struct AbandonedCopy {
    QString path;
    QJsonObject content;
    /// Its checkpoints have changed since, perhaps by saving these very edits.
    bool isOutdated = false;
    std::int64_t writtenNanoseconds = 0;

    QString sourcePath() const { return content["source"].toString(); }
    std::string text() const { return content["text"].toString().toStdString(); }
};

/// The oldest first. For a worker.
std::vector<AbandonedCopy> findAbandonedCopies();

/// Keeps a copy of a document's unsaved recipe on disk.
class Recovery : public QObject {
public:
    explicit Recovery(Document &document);
    ~Recovery() override;

    /// Opens its files in the document, and then its recipe. Its own file stays until this one has a copy.
    /// Where the files are not the very ones that it was made for, `refused` is called instead.
    void adopt(const AbandonedCopy &copy, const std::function<void()> &refused);
    /// For an orderly close.
    void discardCopy();

private:
    void writeCopy();

    Document &m_document;
    QString m_path;
    QString m_adoptedPath;
    /// Tells other windows that the copy's owner is alive. Used only by `m_writer`.
    std::shared_ptr<QLockFile> m_lock;
    QTimer m_pause;
    /// One thread, so that writes keep their order and none is skipped.
    WorkerPool m_writer{1};
};

} // namespace tensorgraft
