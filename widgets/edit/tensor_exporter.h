#pragma once

#include "widgets/jobs/job_runner.h"

#include <QAction>

namespace tensorgraft {

class Document;
class MapView;
class Notices;

/// The commands that take the current row out of the window: its tensor to a file, its key to the clipboard.
class TensorExporter : public QObject {
public:
    TensorExporter(Document &document, MapView &map, Notices &notices);

    QList<QAction *> actions() const { return {m_export, m_copyKey}; }

private:
    void exportCurrent();

    Document &m_document;
    MapView &m_map;
    Notices &m_notices;
    QAction *m_export;
    QAction *m_copyKey;
    JobRunner m_writer;
};

} // namespace tensorgraft
