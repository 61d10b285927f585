#pragma once

#include "widgets/jobs/job_runner.h"

#include <QTimer>

class QLockFile;

namespace tensorgraft {

class Document;
class Notices;

/// Keeps a copy of an unsaved recipe on disk, and offers the copies of windows that did not close in order.
class Recovery : public QObject {
public:
    /// Runs an action once the recipe that is open may be lost.
    using Guard = std::function<void(const std::function<void()> &)>;

    Recovery(Document &document, Notices &notices, Guard guard, QObject *parent = nullptr);
    ~Recovery() override;

    /// For an orderly close.
    void discardCopy();

private:
    void writeCopy();
    void offerAbandoned();

    Document &m_document;
    Notices &m_notices;
    Guard m_guard;
    QString m_path;
    /// Tells other windows that the copy's owner is alive. Used only by `m_writer`.
    std::unique_ptr<QLockFile> m_lock;
    QTimer m_pause;
    /// One thread, so that writes keep their order and none is skipped.
    QThreadPool m_writer;
    JobRunner m_finder;
};

} // namespace tensorgraft
