#pragma once

#include "core/stats/picture.h"
#include "widgets/jobs/job_runner.h"

#include <QTimer>
#include <QWidget>

namespace tensorgraft {

/// The histograms of a few tensors over one another, in the same bins. Zooming in counts again, in finer
/// bins.
class HistogramView : public QWidget {
    Q_OBJECT

public:
    struct Series {
        QString name;
        /// Real. One without values is passed over.
        TensorPtr tensor;
    };
    struct Counts {
        /// Of all finite values, and of the bins.
        ValueRange whole;
        ValueRange binned;
        /// For each series, the share of its elements in each bin.
        std::vector<std::vector<double>> shares;
    };

    explicit HistogramView(QWidget *parent = nullptr);

    /// Without series, it stops reading.
    void display(std::vector<Series> series, const std::string &device);

    /// Empty until they are read.
    const std::optional<Counts> &counts() const { return m_counts; }
    /// Checkable.
    QAction *logarithmic() const { return m_logarithmic; }

private:
    class Canvas;

    void count();

    std::vector<Series> m_series;
    std::string m_device;
    std::optional<Counts> m_counts;
    QAction *m_logarithmic;
    Canvas *m_canvas;
    QTimer m_countSoon;
    JobRunner m_runner;
};

} // namespace tensorgraft
