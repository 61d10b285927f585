#pragma once

#include "core/io/file.h"
#include "widgets/jobs/job_runner.h"

#include <QTimer>

namespace tensorgraft {

class Document;

/// Notices when an open file is no longer the one that was read. It polls, which also works where files
/// are replaced by renaming or lie on a network.
class DiskWatch : public QObject {
    Q_OBJECT

public:
    explicit DiskWatch(Document &document, QObject *parent = nullptr);

signals:
    /// Once for each version that was read.
    void checkpointChanged(const QString &path);
    void recipeChanged(const QString &path);

private:
    void check();

    Document &m_document;
    std::vector<FileStamp> m_reported;
    QTimer m_timer;
    JobRunner m_checker;
};

} // namespace tensorgraft
