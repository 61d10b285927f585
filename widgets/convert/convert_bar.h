#pragma once

#include "widgets/common/message_bar.h"
#include "widgets/common/progress_meter.h"
#include "widgets/jobs/job_runner.h"

#include <QElapsedTimer>

class QPushButton;

namespace tensorgraft {

namespace jobs {
struct ConvertResult;
}
class ConfigChanges;
class Document;
class OutputForm;
struct OutputRequest;

/// Asks for the output, says what would be written, and writes it in the background.
class ConvertBar : public QWidget {
    Q_OBJECT

public:
    explicit ConvertBar(Document &document, QWidget *parent = nullptr);

    /// Shows the bar, with a name for the output ready to be typed over.
    void open();
    bool isConverting() const { return m_writer.isRunning(); }
    /// Its path is absolute.
    OutputRequest output() const;
    /// A reason not to write that only the button overrules. An empty one ends it.
    void setObjection(const QString &sentence);

signals:
    void problemsRequested();
    /// With the text of the recipe that made the output.
    void written(const std::string &recipeText);

protected:
    void keyPressEvent(QKeyEvent *event) override;
    bool eventFilter(QObject *watched, QEvent *event) override;

private:
    void layOut();
    void prepare();
    void showPrepared(const std::shared_ptr<const jobs::ConvertResult> &prepared);
    /// With the offer to allow the first.
    Message messageOnProblems(const Diagnostics &diagnostics);
    void convert();
    void showProgress(qint64 done, qint64 total);
    void finish(const Message &message);
    void updateControls();

    Document &m_document;
    OutputForm *m_form;
    QPushButton *m_start;
    QPushButton *m_cancel;
    ProgressMeter *m_progress;
    MessageBar *m_status;
    ConfigChanges *m_changes;

    /// Null unless it can be run as the window now stands.
    std::shared_ptr<const jobs::ConvertResult> m_prepared;
    bool m_startsWhenReady = false;
    /// The outcome of a conversion stays until something is changed.
    bool m_showsOutcome = false;
    QString m_objection;
    QString m_deviceInUse;
    QElapsedTimer m_clock;
    JobRunner m_preparer;
    JobRunner m_writer;
};

} // namespace tensorgraft
