#pragma once

#include "core/base/value.h"
#include "widgets/inspect/inspected_tensors.h"

#include <QWidget>

class QStackedLayout;
class QStackedWidget;
class QTabBar;
class QToolButton;

namespace tensorgraft {

class InspectorPage;
class PlaneChooser;
class StatisticsTable;

/// Statistics, pictures and values of up to three tensors side by side. Reads only on workers, and only
/// while it is in sight.
class TensorInspector : public QWidget {
    Q_OBJECT

public:
    explicit TensorInspector(QWidget *parent = nullptr);

    using QWidget::show;
    /// Cheap, and keeps the page, slice and zoom where they still fit, so call it on every change.
    void show(const InspectedTensors &tensors);

    QSize sizeHint() const override { return {900, 300}; }

signals:
    /// `index` has one position for each axis. `value` is a number that the tensor's dtype can hold.
    void cellEdited(const tensorgraft::Shape &index, const tensorgraft::Value &value);

protected:
    void showEvent(QShowEvent *event) override;
    void resizeEvent(QResizeEvent *event) override;

private:
    enum Tab { PositionsTab, FiltersTab, HeatmapTab, HistogramTab, ValuesTab };

    QWidget *makeToolRow();
    void placeStatistics();
    void refresh();
    void refreshPage();

    InspectedTensors m_tensors;
    QString m_subject;
    bool m_isStale = false;
    /// What the user last chose among the pages that suit every tensor, and whether a special one came after.
    int m_generalPage = HeatmapTab;
    bool m_prefersSpecialPage = true;
    /// Until the user says, they show where they leave room for the pictures.
    std::optional<bool> m_wantsStatistics;

    PlaneChooser *m_chooser;
    StatisticsTable *m_statistics;
    QToolButton *m_statisticsButton;
    std::vector<InspectorPage *> m_pages;
    QTabBar *m_tabs;
    QStackedWidget *m_pageStack;
    QStackedLayout *m_emptyOrFull;
};

} // namespace tensorgraft
