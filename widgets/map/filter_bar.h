#pragma once

#include "widgets/map/key_filter.h"

#include <QWidget>

class QAction;
class QToolButton;

namespace tensorgraft {

class SearchField;

/// The search field, a switch with a count for each status, and the folding of layers.
class FilterBar : public QWidget {
    Q_OBJECT

public:
    explicit FilterBar(QWidget *parent = nullptr);

    KeyFilter filter() const;
    void showCounts(const MappedPlan &mapping);
    /// Shows every key again.
    void clear();
    void focusSearch();
    QAction *foldAction() const { return m_fold; }

signals:
    void changed();
    /// By Enter or Down.
    void searchLeft();

private:
    SearchField *m_search;
    std::vector<std::pair<Status, QToolButton *>> m_switches;
    QAction *m_fold;
};

} // namespace tensorgraft
