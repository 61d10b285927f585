#pragma once

#include "widgets/document/mapped_plan.h"
#include "widgets/jobs/job_runner.h"

#include <QWidget>

namespace tensorgraft {

namespace jobs {
struct ScanResult;
}
class Document;
class MapView;
class MessageBar;
class ProgressMeter;
class RowList;

/// Looks through the output for NaN, infinities and dead tensors. Picking results selects them in the tree.
class ScanPanel : public QWidget {
public:
    ScanPanel(Document &document, MapView &map);

    void scan();

protected:
    void keyPressEvent(QKeyEvent *event) override;

private:
    void showResult();
    void selectInTree();
    void dismiss();

    Document &m_document;
    MapView &m_map;
    MessageBar *m_status;
    ProgressMeter *m_progress;
    RowList *m_list;
    std::shared_ptr<const jobs::ScanResult> m_result;
    /// Only to tell whether the result is still about what is shown.
    std::string m_scannedText;
    JobRunner m_runner;
};

} // namespace tensorgraft
