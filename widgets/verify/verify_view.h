#pragma once

#include "widgets/common/message_bar.h"
#include "widgets/common/progress_meter.h"
#include "widgets/jobs/job_runner.h"
#include "widgets/verify/run_settings.h"

class QPlainTextEdit;
class QPushButton;

namespace tensorgraft {

class Document;
class LinePlot;
class OutputsPanel;
class RunForm;

/// Verifies, labels and distils. A model is opened only when one of its three buttons is pressed.
class VerifyView : public QWidget {
    Q_OBJECT

public:
    explicit VerifyView(Document &document, QWidget *parent = nullptr);

    bool isRunning() const { return m_runner.isRunning(); }
    /// Whether closing would lose training, finished or not.
    bool hasUnsavedWork() const { return m_isTraining || m_needsSaving; }

private:
    /// Runs on a worker, and what it returns on this thread.
    using Job = std::function<std::function<void()>(const Context &)>;
    using TrialJob = std::function<std::function<void()>(const RunSettings &, const jobs::TrialRequest &,
                                                         const Context &)>;

    void layOut();
    void verify();
    void label(const QString &path);
    void distill();
    void saveWeights(const QString &path);

    void startTrial(const QString &doing, bool hasStudent, const TrialJob &job);
    void start(const QString &doing, const Job &job);
    /// Returns false, and says so, when there is a problem.
    bool showReport(const jobs::Result &result);
    void showCurve(const std::vector<CurvePoint> &newPoints, std::int64_t steps);
    void showDistillation(const std::shared_ptr<const jobs::DistillResult> &outcome, std::int64_t steps);
    void addRemarks(const Diagnostics &diagnostics);
    void markStale();
    void updateControls();

    Document &m_document;
    RunForm *m_form;
    QList<QPushButton *> m_starters;
    QPushButton *m_stopButton;
    QPushButton *m_saveButton;
    ProgressMeter *m_progress;
    MessageBar *m_status;
    OutputsPanel *m_outputs;
    LinePlot *m_loss;
    QPlainTextEdit *m_remarks;

    /// The verdict on show, until what it was about changes.
    QString m_verdict;
    bool m_usedPlan = false;
    bool m_isStale = false;
    std::vector<CurvePoint> m_curve;
    std::shared_ptr<const jobs::DistillResult> m_trained;
    bool m_isTraining = false;
    bool m_needsSaving = false;
    JobRunner m_runner;
};

} // namespace tensorgraft
