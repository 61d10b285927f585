#pragma once

#include <QJsonObject>
#include <QThreadPool>
#include <QTimer>

class QLockFile;

namespace tensorgraft {

class Document;

/// The copy of a document whose window did not close in order.
struct AbandonedCopy {
    QString path;
    QJsonObject content;
    /// Its checkpoints have changed since, perhaps by saving these very edits.
    bool isOutdated = false;

    QString sourcePath() const { return content["source"].toString(); }
};

/// The oldest first. For a worker.
std::vector<AbandonedCopy> findAbandonedCopies();

/// Keeps a copy of a document's unsaved recipe on disk.
class Recovery : public QObject {
public:
    explicit Recovery(Document &document);
    ~Recovery() override;

    /// Opens it in the document. Its file stays until this one has a copy of its own.
    void adopt(const AbandonedCopy &copy);
    /// For an orderly close.
    void discardCopy();

private:
    void writeCopy();

    Document &m_document;
    QString m_path;
    QString m_adoptedPath;
    /// Tells other windows that the copy's owner is alive. Used only by `m_writer`.
    std::unique_ptr<QLockFile> m_lock;
    QTimer m_pause;
    /// One thread, so that writes keep their order and none is skipped.
    QThreadPool m_writer;
};

} // namespace tensorgraft
