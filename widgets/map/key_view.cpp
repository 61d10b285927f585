#include "widgets/map/key_view.h"

#include "core/edit/source_edits.h"
#include "widgets/common/theme.h"

#include <QGuiApplication>
#include <QHeaderView>
#include <QKeyEvent>
#include <QPainter>
#include <QScopedValueRollback>
#include <QScrollBar>
#include <QStyledItemDelegate>

#include <deque>
#include <numeric>
#include <unordered_set>

namespace tensorgraft {
namespace {

constexpr int rowsOpenAtFirst = 250;
constexpr int rowsOpenAtMost = 4000;
constexpr std::size_t mostNumberedRows = 16;

class RowDelegate : public QStyledItemDelegate {
public:
    using QStyledItemDelegate::QStyledItemDelegate;

    QSize sizeHint(const QStyleOptionViewItem &option, const QModelIndex & /*index*/) const override
    {
        return {100, option.fontMetrics.height() + 5};
    }

    void initStyleOption(QStyleOptionViewItem *option, const QModelIndex &index) const override
    {
        QStyledItemDelegate::initStyleOption(option, index);
        option->state &= ~QStyle::State_HasFocus;
    }
};

const Checkpoint *fileOf(const KeyModel &model)
{
    if (!model.mapping())
        return nullptr;
    const Plan &plan = model.mapping()->plan;
    // With several sources, each plan joins them anew.
    return model.side() == Side::Target && plan.target ? plan.target->checkpoint().get()
                                                       : plan.inputs.front().get();
}

} // namespace

KeyView::KeyView(Side side, QWidget *parent) : QTreeView(parent), m_model(new KeyModel(side, this))
{
    setAccessibleName(side == Side::Source ? tr("Source keys") : tr("Target keys"));
    setModel(m_model);
    setItemDelegate(new RowDelegate(this));
    setUniformRowHeights(true);
    setFrameShape(NoFrame);
    setIndentation(14);
    setIconSize({14, 14});
    setTextElideMode(Qt::ElideMiddle);
    setSelectionMode(ExtendedSelection);
    setDragEnabled(true);
    setContextMenuPolicy(Qt::CustomContextMenu);
    setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    header()->setStretchLastSection(false);
    header()->setSectionResizeMode(KeyModel::NameColumn, QHeaderView::Stretch);
    connect(this, &QTreeView::expanded, this, [this](const QModelIndex &index) { noteOpen(index, true); });
    connect(this, &QTreeView::collapsed, this, [this](const QModelIndex &index) { noteOpen(index, false); });
}

void KeyView::display(const MappedPlanPtr &mapping, const KeyFilter &filter)
{
    const QScopedValueRollback restoring(m_restoring, true);
    const MappedPlanPtr old = m_model->mapping();
    const Checkpoint *oldFile = fileOf(*m_model);
    const bool sameFilter = filter == m_model->filter();
    const std::vector<int> selected = m_selected;
    const std::vector<bool> wasOpen = m_open;
    const int current = currentId();
    const int top = KeyModel::idOf(indexAt({1, 1}));
    viewport()->update();
    if (!m_model->show(mapping, filter))
        return;
    m_selected.clear();
    m_partners.clear();
    m_dropRow = 0;
    if (!mapping)
        return;

    const KeyTree &tree = m_model->tree();
    const KeyTree *oldTree = old ? &old->tree(m_model->side()) : nullptr;
    const auto follow = [&](int id) {
        if (id == 0 || oldTree == &tree)
            return id;
        const int same = tree.findLike((*oldTree)[id]);
        return same > 0 || m_model->side() == Side::Source ? std::max(same, 0)
                                                           : rowAfterEdit(*old, *mapping, id);
    };
    const auto followAll = [&](const std::vector<bool> &open) {
        std::vector<bool> followed(tree.size());
        for (int id = 1; id < static_cast<int>(open.size()); ++id) {
            if (open[id])
                followed[follow(id)] = true;
        }
        return followed;
    };
    m_open.assign(tree.size(), false);
    m_openUnfiltered = followAll(m_openUnfiltered);

    const std::vector<bool> reopened = filter.narrows() && sameFilter ? followAll(wasOpen) : m_openUnfiltered;
    const bool isNew = fileOf(*m_model) != oldFile || old->hasTarget() != mapping->hasTarget() ||
                       (m_model->side() == Side::Source &&
                        areModels(old->request.sources) != areModels(mapping->request.sources));
    if (oldTree != &tree)
        fitColumns();
    // While a layout is pending, expand() only takes note.
    scheduleDelayedItemsLayout();
    if (isNew || (filter.narrows() && !sameFilter)) {
        expandWithin(rowsOpenAtFirst, !filter.narrows());
    } else {
        for (int id = 1; id < tree.size(); ++id) {
            if (reopened[id])
                expand(m_model->indexOf(id));
        }
    }

    QItemSelection selection;
    std::vector<int> kept;
    // Each range costs the view a search, so a huge selection is not worth keeping.
    for (const int id : selected.size() <= rowsOpenAtFirst ? selected : std::vector{current}) {
        if (const QModelIndex index = m_model->indexOf(follow(id)); index.isValid()) {
            selection.select(index, index.siblingAtColumn(KeyModel::ColumnCount - 1));
            kept.push_back(follow(id));
        }
    }
    setAutoScroll(false);
    selectionModel()->select(selection, QItemSelectionModel::ClearAndSelect);
    selectionModel()->setCurrentIndex(m_model->indexOf(follow(current)), QItemSelectionModel::NoUpdate);
    setAutoScroll(true);
    m_selected = kept;

    if (const int row = rowFor(follow(sameFilter ? top : current)); row > 0 && !isNew)
        scrollTo(m_model->indexOf(row), sameFilter ? PositionAtTop : EnsureVisible);
    emit rowsMoved();
}

void KeyView::fitColumns()
{
    const KeyTree &tree = m_model->tree();
    QString shape = "000 suggested";
    QString dtype = "float32";
    for (int id = 1; id < tree.size(); id += 1 + tree.size() / 500) {
        if (!tree[id].tensor)
            continue;
        const auto longer = [](const QString &a, const QString &b) { return a.size() >= b.size() ? a : b; };
        shape = longer(shape, shapeText(tree[id].tensor->shape()).left(20) + " +1");
        dtype = longer(dtype, QString::fromStdString(std::string(dtypeName(tree[id].tensor->dtype()))));
    }
    setColumnWidth(KeyModel::ShapeColumn, fontMetrics().horizontalAdvance(shape) + 16);
    setColumnWidth(KeyModel::DTypeColumn, fontMetrics().horizontalAdvance(dtype) + 16);
}

void KeyView::expandWithin(int rows, bool skipsLaterLayers)
{
    const KeyTree &tree = m_model->tree();
    for (std::deque<int> waiting{0}; !waiting.empty(); waiting.pop_front()) {
        const int id = waiting.front();
        const std::span<const int> children = m_model->shownChildren(id);

        if (rows <= 0 && id > 0)
            return;
        // One long list must not use up all the rows, or its first entries would stay closed.
        rows -= std::min(static_cast<int>(children.size()), skipsLaterLayers ? rows : 2 * rows / 3 + 1);
        expand(m_model->indexOf(id));
        for (const int child : children) {
            // A weight and its bias are linked together, so one row serves them both.
            const bool isSkipped = tree[child].kind == KeyNode::Kind::Weight ||
                                   m_model->mapped().rows[child].foldedInto != child ||
                                   tree[child].section != KeyNode::Section::Root ||
                                   (m_model->mapping()->hasTarget() && mainTensorOf(tree, child) > 0);
            if (!tree[child].isLeaf() && !(skipsLaterLayers && isSkipped))
                waiting.push_back(child);
        }
    }
}

void KeyView::expandMost()
{
    if (!m_model->mapping())
        return;
    scheduleDelayedItemsLayout();
    expandWithin(rowsOpenAtMost, false);
}

void KeyView::collapseEverything()
{
    collapseAll();
    emit rowsMoved();
}

void KeyView::expandTo(int id)
{
    for (int above = m_model->tree()[id].parent; above > 0; above = m_model->tree()[above].parent)
        expand(m_model->indexOf(above));
}

void KeyView::noteOpen(const QModelIndex &index, bool open)
{
    m_open[KeyModel::idOf(index)] = open;
    if (!m_model->filter().narrows())
        m_openUnfiltered[KeyModel::idOf(index)] = open;
    emit rowsMoved();
}

int KeyView::currentId() const
{
    const int current = KeyModel::idOf(currentIndex());
    return m_selected.empty() ? 0 : std::ranges::count(m_selected, current) > 0 ? current : m_selected.back();
}

bool KeyView::isLinkable(int id) const
{
    return m_model->flags(m_model->indexOf(id)).testFlag(Qt::ItemIsDragEnabled);
}

std::vector<int> KeyView::selectedParts() const
{
    std::vector<int> parts;
    if (!m_selected.empty() && m_selected.size() <= mostNumberedRows && m_model->mapping()->hasTarget())
        std::ranges::copy_if(m_selected, std::back_inserter(parts),
                             [this](int id) { return isLinkable(id); });
    return parts.size() > 1 ? parts : std::vector<int>();
}

Permutation KeyView::shownOrder() const
{
    Permutation asSelected(selectedParts().size());
    std::iota(asSelected.begin(), asSelected.end(), 0);
    return m_shownOrder.size() == asSelected.size() ? m_shownOrder : asSelected;
}

void KeyView::showOrder(Permutation order)
{
    m_shownOrder = std::move(order);
    viewport()->update();
}

void KeyView::stateOrder(const Permutation &order)
{
    const std::vector<int> parts = inOrder(selectedParts(), order);
    std::erase_if(m_selected, [this](int id) { return isLinkable(id); });
    m_selected.insert(m_selected.end(), parts.begin(), parts.end());
    m_order = LinkRequest::Order::Stated;
    m_shownOrder.clear();
    emit picked();
}

bool KeyView::select(int id)
{
    const QModelIndex index = m_model->indexOf(m_model->representative(id));
    if (!index.isValid())
        return false;
    expandTo(KeyModel::idOf(index));
    selectionModel()->setCurrentIndex(index, QItemSelectionModel::ClearAndSelect | QItemSelectionModel::Rows);
    scrollTo(index);
    emit picked();
    return true;
}

void KeyView::markPartners(std::vector<int> leaves, Reveal reveal)
{
    m_partners = std::move(leaves);
    if (reveal != Reveal::Nothing && !m_partners.empty()) {
        const int first = m_model->representative(m_partners.front());
        if (reveal == Reveal::Expand && m_model->indexOf(first).isValid())
            expandTo(first);
        const QModelIndex row = m_model->indexOf(rowFor(first));
        if (row.isValid() && !viewport()->rect().contains(visualRect(row).center()))
            scrollTo(row, PositionAtCenter);
    }
    viewport()->update();
}

void KeyView::markDropRow(int id)
{
    if (std::exchange(m_dropRow, id) != id)
        viewport()->update();
}

int KeyView::rowFor(int id) const
{
    int row = m_model->representative(id);
    if (!m_model->indexOf(row).isValid())
        return 0;
    for (int above = m_model->tree()[row].parent; above > 0; above = m_model->tree()[above].parent)
        row = m_open[above] ? row : above;
    return row;
}

std::vector<KeyView::RowOnScreen> KeyView::rowsOnScreen() const
{
    std::vector<RowOnScreen> rows;
    for (QModelIndex index = indexAt({1, 1}); index.isValid(); index = indexBelow(index)) {
        const QRect rect = visualRect(index);
        if (rect.top() >= viewport()->height())
            break;
        rows.push_back({KeyModel::idOf(index), rect.center().y()});
    }
    return rows;
}

std::vector<int> KeyView::reachableRows() const
{
    std::vector<int> rows;
    const int size = m_model->mapping() ? m_model->tree().size() : 0;
    for (int id = 1; id < size;) {
        const bool isShown = m_model->indexOf(id).isValid();
        if (isShown)
            rows.push_back(id);
        id = isShown && m_open[id] ? id + 1 : m_model->tree()[id].end;
    }
    return rows;
}

void KeyView::selectionChanged(const QItemSelection &selected, const QItemSelection &deselected)
{
    viewport()->update();
    if (selected.size() + deselected.size() <= rowsOpenAtFirst)
        QTreeView::selectionChanged(selected, deselected);
    if (m_restoring)
        return;
    std::unordered_set<int> now;
    for (const QItemSelectionRange &range : selectionModel()->selection()) {
        for (int row = range.top(); row <= range.bottom(); ++row)
            now.insert(m_model->shownChildren(KeyModel::idOf(range.parent()))[row]);
    }
    std::erase_if(m_selected, [&](int id) { return now.erase(id) == 0; });
    // A range, a sweep of the mouse and Select All take rows in an order that nobody chose.
    const bool isSwept = now.size() > 1 || state() == DragSelectingState ||
                         QGuiApplication::keyboardModifiers().testFlag(Qt::ShiftModifier);
    if (m_selected.size() + now.size() < 2)
        m_order = LinkRequest::Order::Picked;
    else if (isSwept && !now.empty())
        m_order = LinkRequest::Order::Swept;
    m_shownOrder.clear();
    const auto added = m_selected.insert(m_selected.end(), now.begin(), now.end());
    std::sort(added, m_selected.end());
    emit picked();
}

void KeyView::startDrag(Qt::DropActions /*actions*/)
{
    emit dragRequested();
}

void KeyView::keyPressEvent(QKeyEvent *event)
{
    if (event->key() == Qt::Key_Asterisk)
        expandMost();
    else if (event->key() == Qt::Key_Escape && !m_selected.empty())
        clearSelection();
    else
        QTreeView::keyPressEvent(event);
}

void KeyView::focusInEvent(QFocusEvent *event)
{
    QTreeView::focusInEvent(event);
    // The commands act on the tree that the keyboard has gone to.
    if (event->reason() == Qt::ShortcutFocusReason && !m_selected.empty())
        emit picked();
}

void KeyView::scrollContentsBy(int dx, int dy)
{
    QTreeView::scrollContentsBy(dx, dy);
    emit rowsMoved();
}

void KeyView::drawRow(QPainter *painter, const QStyleOptionViewItem &option, const QModelIndex &index) const
{
    const int id = KeyModel::idOf(index);
    const QRect rect(0, option.rect.top(), viewport()->width(), option.rect.height());
    if (std::ranges::any_of(m_partners, [&](int partner) { return rowFor(partner) == id; }))
        painter->fillRect(rect, withAlpha(palette().highlight().color(), 110));
    QTreeView::drawRow(painter, option, index);

    painter->save();
    painter->setRenderHint(QPainter::Antialiasing);
    if (id == m_dropRow) {
        painter->setPen(QPen(palette().link(), 1.5));
        painter->drawRoundedRect(QRectF(rect).adjusted(1, 1, -1, -1), 3, 3);
    }
    if (hasFocus() && id == KeyModel::idOf(currentIndex())) {
        painter->setPen(QPen(palette().link(), 1));
        painter->drawRoundedRect(QRectF(rect).adjusted(0.5, 0.5, -0.5, -0.5), 2, 2);
    }
    const std::vector<int> parts = inOrder(selectedParts(), shownOrder());
    if (const auto place = std::ranges::find(parts, id); place != parts.end()) {
        const QRect badge(columnWidth(KeyModel::NameColumn) - rect.height() - 6, rect.top() + 2,
                          rect.height() + 2, rect.height() - 4);
        painter->setPen(Qt::NoPen);
        painter->setBrush(palette().link());
        painter->drawRoundedRect(badge, 7, 7);
        painter->setPen(palette().base().color());
        painter->drawText(badge, Qt::AlignCenter, QString::number(place - parts.begin() + 1));
    }
    painter->restore();
}

void KeyView::paintEvent(QPaintEvent *event)
{
    QTreeView::paintEvent(event);
    QPainter painter(viewport());
    // At the sides only, which scrolling leaves as they are.
    for (const int x : {0, viewport()->width() - 2}) {
        if (hasFocus())
            painter.fillRect(x, 0, 2, viewport()->height(), palette().link());
    }
    if (!m_model->mapping() || m_model->rowCount() > 0)
        return;
    painter.setPen(palette().placeholderText().color());
    painter.drawText(viewport()->rect(), Qt::AlignCenter,
                     m_model->filter().narrows() ? tr("No key passes the filter") : tr("No keys"));
}

} // namespace tensorgraft
