#pragma once

#include "core/tensor/tensor.h"
#include "widgets/jobs/job_runner.h"

#include <QWidget>

class QLabel;

namespace tensorgraft {

class HistogramView;
class SeriesPlot;

/// How a tensor moved: the histogram of A − B, its norms by row and by column, and its singular values.
class MovementView : public QWidget {
public:
    explicit MovementView(QWidget *parent = nullptr);

    /// The tensors are real. Without either, it stops reading.
    void display(const TensorPtr &a, const TensorPtr &b, const std::string &device);
    /// That many singular values stand out.
    void markRank(std::int64_t rank);

private:
    void readNorms(const TensorPtr &matrix, const std::string &device);
    void readSpectrum(const TensorPtr &matrix, const std::string &device);

    HistogramView *m_histogram;
    SeriesPlot *m_rows;
    SeriesPlot *m_columns;
    SeriesPlot *m_spectrum;
    QLabel *m_rowsNote;
    QLabel *m_columnsNote;
    QLabel *m_spectrumNote;
    std::int64_t m_rank = 0;
    JobRunner m_normsRunner;
    JobRunner m_spectrumRunner;
};

/// A plot under its title, with a line for `note` below, as a heatmap has them.
QWidget *titledPlot(const QString &title, QWidget *plot, QLabel *note = nullptr);

} // namespace tensorgraft
