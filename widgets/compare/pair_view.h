#pragma once

#include "core/diff/mend.h"
#include "core/tensor/tensor.h"

#include <QWidget>

class QLabel;
class QPushButton;

namespace tensorgraft {

class Comparison;
class HeatmapRow;
class HistogramView;

/// One tensor of a comparison: what differs and how to mend it, then A, B, A − B and their histograms.
class PairView : public QWidget {
    Q_OBJECT

public:
    explicit PairView(const Comparison *comparison, QWidget *parent = nullptr);

    /// Call it again when the pair's result arrives; the pictures are read only when the tensors change.
    void display(std::optional<std::size_t> pair, const std::string &device);

signals:
    void mendRequested(const tensorgraft::Mends &mends);

private:
    void describePair();
    void drawPictures(const TensorPtr &a, const TensorPtr &b, const std::string &device);

    const Comparison *m_comparison;
    std::optional<std::size_t> m_pair;
    std::pair<TensorPtr, TensorPtr> m_drawn;

    QLabel *m_title;
    QLabel *m_explanation;
    QPushButton *m_mend;
    QPushButton *m_mendAll;
    QWidget *m_pictures;
    HeatmapRow *m_heatmaps;
    HistogramView *m_histogram;
    QLabel *m_hint;
};

} // namespace tensorgraft
