#pragma once

#include "core/jobs/trial.h"
#include "widgets/jobs/job_runner.h"

#include <QWidget>

class QLabel;
class QSpinBox;
class QStandardItemModel;
class QTreeView;

namespace tensorgraft {

class LinePlot;

/// A table of the outputs that were compared, and plots of one sample of the selected one.
class OutputsPanel : public QWidget {
    Q_OBJECT

public:
    explicit OutputsPanel(QWidget *parent = nullptr);

    /// Starts at the first output that disagrees, and at its worst sample. `samples` says what they are.
    void display(Agreement agreement, const QString &samples = {});

private:
    const OutputPair *selectedPair() const;
    void selectOutput();
    void plotSample();

    Agreement m_agreement;
    QString m_samples;
    QTreeView *m_table;
    QStandardItemModel *m_rows;
    QSpinBox *m_sample;
    QLabel *m_caption;
    LinePlot *m_values;
    LinePlot *m_errors;
    JobRunner m_reader;
};

} // namespace tensorgraft
