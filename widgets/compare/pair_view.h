#pragma once

#include "core/diff/mend.h"
#include "core/tensor/tensor.h"

#include <QWidget>

#include <array>

class QLabel;
class QPushButton;
class QStackedWidget;
class QTabBar;

namespace tensorgraft {

class Comparison;
class HeatmapRow;
class HistogramView;
class MovementView;

/// One tensor of a comparison: what differs and how to mend it, then its values or how it moved.
class PairView : public QWidget {
    Q_OBJECT

public:
    explicit PairView(const Comparison *comparison, QWidget *parent = nullptr);

    /// Call it again when the pair's result arrives; the pictures are read only when the tensors change.
    void display(std::optional<std::size_t> pair, const std::string &device);

signals:
    void mendRequested(const tensorgraft::Mends &mends);
    void extractionRequested();

private:
    void describePair();
    void drawPage();
    void drawValues(const TensorPtr &a, const TensorPtr &b);

    const Comparison *m_comparison;
    std::optional<std::size_t> m_pair;
    std::pair<TensorPtr, TensorPtr> m_tensors;
    std::string m_device;
    /// By page. The one that is out of sight has none, and so reads nothing.
    std::array<std::pair<TensorPtr, TensorPtr>, 2> m_drawn;
    /// Until then, each tensor opens the page that tells most about it.
    bool m_isPageChosen = false;

    QLabel *m_title;
    QLabel *m_explanation;
    QPushButton *m_mend;
    QPushButton *m_mendAll;
    QPushButton *m_extract;
    QTabBar *m_pageBar;
    QStackedWidget *m_pages;
    HeatmapRow *m_heatmaps;
    HistogramView *m_histogram;
    MovementView *m_movement;
    QLabel *m_hint;
};

} // namespace tensorgraft
