#pragma once

#include "core/edit/link_edits.h"
#include "widgets/map/key_model.h"

#include <QTreeView>

namespace tensorgraft {

/// One tree of keys. Rows are named by their ids in the tree that is shown. Expansion, selection and scroll
/// position follow their keys through every change.
class KeyView : public QTreeView {
    Q_OBJECT

public:
    struct RowOnScreen {
        int id = 0;
        /// Of its middle, in the viewport.
        int y = 0;
    };

    enum class Reveal { Nothing, Scroll, Expand };

    explicit KeyView(Side side, QWidget *parent = nullptr);

    void display(const MappedPlanPtr &mapping, const KeyFilter &filter);
    const KeyModel &keys() const { return *m_model; }

    /// In the order in which they were selected.
    const std::vector<int> &selectedIds() const { return m_selected; }
    LinkRequest::Order orderOfSelection() const { return m_order; }
    bool isLinkable(int id) const;
    /// The selected rows that may be the parts of a link, and so have numbers; none for one row, or very
    /// many.
    std::vector<int> selectedParts() const;
    /// The order in which a link would take them, as indices into selectedParts().
    Permutation shownOrder() const;
    void showOrder(Permutation order);
    /// The user has put them in this order.
    void stateOrder(const Permutation &order);
    /// The selected row that has the cursor, or else the last one selected; 0 for none.
    int currentId() const;
    /// Selects the row, or the one that it is folded into. False when the filter hides it.
    bool select(int id);
    /// Marks the rows that the other tree's selection is linked to.
    void markPartners(std::vector<int> leaves, Reveal reveal);
    /// 0 for none.
    void markDropRow(int id);

    bool isOpen(int id) const { return m_open[id]; }
    /// The row that stands for `id` now, such as a collapsed group that holds it; 0 when it is filtered out.
    int rowFor(int id) const;
    std::vector<RowOnScreen> rowsOnScreen() const;
    /// Every row that scrolling can reach, in order.
    std::vector<int> reachableRows() const;

    /// Breadth first, as far as the view stays quick.
    void expandMost();
    void collapseEverything();

signals:
    /// By the user, or by select().
    void picked();
    /// Rows have moved on screen.
    void rowsMoved();
    void dragRequested();

protected:
    void selectionChanged(const QItemSelection &selected, const QItemSelection &deselected) override;
    void startDrag(Qt::DropActions actions) override;
    void keyPressEvent(QKeyEvent *event) override;
    void focusInEvent(QFocusEvent *event) override;
    void scrollContentsBy(int dx, int dy) override;
    void drawRow(QPainter *painter, const QStyleOptionViewItem &option,
                 const QModelIndex &index) const override;
    void paintEvent(QPaintEvent *event) override;

private:
    void expandWithin(int rows, bool skipsLaterLayers);
    void expandTo(int id);
    void noteOpen(const QModelIndex &index, bool open);
    void fitColumns();

    KeyModel *m_model;
    std::vector<bool> m_open;
    /// What was open before a filter narrowed the tree.
    std::vector<bool> m_openUnfiltered;
    std::vector<int> m_selected;
    LinkRequest::Order m_order = LinkRequest::Order::Picked;
    /// Empty until it is known.
    Permutation m_shownOrder;
    std::vector<int> m_partners;
    int m_dropRow = 0;
    bool m_restoring = false;
};

} // namespace tensorgraft
