#pragma once

#include "widgets/common/message_bar.h"
#include "widgets/common/progress_meter.h"
#include "widgets/jobs/job_runner.h"

#include <QElapsedTimer>

class QCheckBox;
class QComboBox;
class QLineEdit;
class QPushButton;

namespace tensorgraft {

namespace jobs {
struct ConvertResult;
}
class Document;

/// Asks for the output, says what would be written, and writes it in the background.
class ConvertBar : public QWidget {
    Q_OBJECT

public:
    explicit ConvertBar(Document &document, QWidget *parent = nullptr);

    /// Shows the bar, with a name for the output ready to be typed over.
    void open();
    bool isConverting() const { return m_writer.isRunning(); }
    /// Absolute; a last `/` means a folder.
    QString outputPath() const;

signals:
    void problemsRequested();

protected:
    void keyPressEvent(QKeyEvent *event) override;

private:
    void layOut();
    void showRecipe();
    void browse();
    void prepare();
    void showPrepared(const std::shared_ptr<const jobs::ConvertResult> &prepared);
    /// With the offer to allow the first.
    Message messageOnProblems(const Diagnostics &diagnostics);
    void convert();
    void showProgress(qint64 done, qint64 total);
    void finish(const Message &message);
    void updateControls();

    Document &m_document;
    QWidget *m_settings;
    QLineEdit *m_path;
    QComboBox *m_dtype;
    QComboBox *m_device;
    QCheckBox *m_keepRest;
    QPushButton *m_start;
    QPushButton *m_cancel;
    ProgressMeter *m_progress;
    MessageBar *m_status;

    /// Null unless it can be run as the window now stands.
    std::shared_ptr<const jobs::ConvertResult> m_prepared;
    bool m_startsWhenReady = false;
    /// The outcome of a conversion stays until something is changed.
    bool m_showsOutcome = false;
    QString m_deviceInUse;
    QElapsedTimer m_clock;
    JobRunner m_preparer;
    JobRunner m_writer;
};

} // namespace tensorgraft
