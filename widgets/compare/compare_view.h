#pragma once

#include "core/diff/mend.h"
#include "core/jobs/plan.h"

#include <QWidget>

class QSplitter;
class QStackedLayout;
class QTableWidget;
class QTabWidget;
class QTreeView;

namespace tensorgraft {

class CompareBar;
class Comparison;
class DiffTreeFilter;
class MostChangedModel;
class Overview;
class PairView;

/// Compares what a recipe makes of A with B. Reads only on workers, and only once it is shown.
class CompareView : public QWidget {
    Q_OBJECT

public:
    explicit CompareView(QWidget *parent = nullptr);

    /// The request's target is B; without one the view says what it needs. Cheap, and keeps the selected
    /// key, so call it on every change. `device` is where LibTorch computes.
    void compare(const PlanRequest &request, const std::string &device = "auto");

    /// Does nothing for a key that is not among those compared.
    void selectKey(const std::string &key);
    bool isComparing() const;

signals:
    /// One gesture, so one undo step: for the selected tensor, or for all that have the same explanation.
    void mendRequested(const tensorgraft::Mends &mends);

protected:
    void showEvent(QShowEvent *event) override;
    void resizeEvent(QResizeEvent *event) override;

private:
    void setUpTree();
    void setUpMostChanged();
    void markInMostChanged();
    void leaveSearch();
    void extractAdapter();
    void restart();
    void showNewKeys();
    void openTopRows();
    void showValues();
    void showResults(const std::vector<std::size_t> &pairs);
    void selectMostTelling();
    void selectPair(std::size_t pair);
    void showPair(std::optional<std::size_t> pair);

    PlanRequest m_request;
    std::string m_device;
    bool m_isStale = false;
    std::optional<std::size_t> m_pair;
    /// Outlives the pair, to find it again among new keys.
    std::string m_selectedKey;

    Comparison *m_comparison;
    CompareBar *m_bar;
    DiffTreeFilter *m_filter;
    QTreeView *m_tree;
    MostChangedModel *m_mostChanged;
    QTreeView *m_mostChangedList;
    Overview *m_overview;
    QTableWidget *m_values;
    QTabWidget *m_lists;
    /// The lists, and in a wide view the overview beside them.
    QSplitter *m_upperPanes = nullptr;
    PairView *m_pairView;
    QStackedLayout *m_emptyOrFull;
};

} // namespace tensorgraft
