#pragma once

#include "core/base/value.h"
#include "widgets/inspect/inspected_tensors.h"

#include <QWidget>

class QStackedLayout;
class QStackedWidget;
class QTabBar;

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

private:
    enum Tab { PositionsTab, FiltersTab, HeatmapTab, HistogramTab, ValuesTab };

    QWidget *makeToolRow();
    void refresh();
    void refreshPage();

    InspectedTensors m_tensors;
    QString m_subject;
    bool m_isStale = false;
    /// What the user last chose among the pages that suit every tensor, and whether a special one came after.
    int m_generalPage = HeatmapTab;
    bool m_prefersSpecialPage = true;

    PlaneChooser *m_chooser;
    StatisticsTable *m_statistics;
    std::vector<InspectorPage *> m_pages;
    QTabBar *m_tabs;
    QStackedWidget *m_pageStack;
    QStackedLayout *m_emptyOrFull;
};

} // namespace tensorgraft
