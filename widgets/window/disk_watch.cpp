#include "widgets/window/disk_watch.h"

#include "core/storage/hub_name.h"
#include "widgets/document/document.h"

namespace tensorgraft {

DiskWatch::DiskWatch(Document &document, QObject *parent) : QObject(parent), m_document(document)
{
    constexpr int intervalMs = 1500;
    connect(&m_timer, &QTimer::timeout, this, &DiskWatch::check);
    // Saving and reloading change the stamps that a running check compares with.
    connect(&document, &Document::busyChanged, &m_checker, &JobRunner::cancel);
    m_timer.start(intervalMs);
}

void DiskWatch::check()
{
    if (m_checker.isRunning() || m_document.isBusy())
        return;
    std::vector<FileStamp> stamps = m_document.checkpointStamps();
    // A commit does not change.
    std::erase_if(stamps, [](const FileStamp &stamp) { return isHubPath(stamp.path); });
    if (m_document.recipeStamp())
        stamps.push_back(*m_document.recipeStamp());
    m_checker.start(
        [stamps](const Context &) mutable {
            std::erase_if(stamps, [](const FileStamp &stamp) { return FileStamp::of(stamp.path) == stamp; });
            return stamps;
        },
        [this](const Outcome<std::vector<FileStamp>> &outcome) {
            for (const FileStamp &stamp : outcome.value.value_or(std::vector<FileStamp>())) {
                if (std::ranges::count(m_reported, stamp) > 0)
                    continue;
                m_reported.push_back(stamp);
                if (stamp == m_document.recipeStamp())
                    emit recipeChanged(QString::fromStdString(stamp.path));
                else
                    emit checkpointChanged(QString::fromStdString(stamp.path));
            }
        });
}

} // namespace tensorgraft
