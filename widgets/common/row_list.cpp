#include "widgets/common/row_list.h"

#include "widgets/common/plain_text.h"

#include <QPainter>
#include <QStyledItemDelegate>

namespace tensorgraft {

class RowList::Model : public QAbstractListModel {
public:
    using QAbstractListModel::QAbstractListModel;

    void setRows(int count, std::function<Row(int)> rowAt)
    {
        if (count < m_count) {
            beginRemoveRows({}, count, m_count - 1);
            m_count = count;
            endRemoveRows();
        }
        m_rowAt = std::move(rowAt);
        if (count > m_count) {
            beginInsertRows({}, m_count, count - 1);
            m_count = count;
            endInsertRows();
        }
        if (count > 0)
            emit dataChanged(index(0), index(count - 1));
    }

    Row rowAt(const QModelIndex &index) const { return m_rowAt(index.row()); }
    int rowCount(const QModelIndex &parent) const override { return parent.isValid() ? 0 : m_count; }

    QVariant data(const QModelIndex &index, int role) const override
    {
        if (!index.isValid() ||
            (role != Qt::DisplayRole && role != Qt::ToolTipRole && role != Qt::AccessibleTextRole))
            return {};
        const Row row = rowAt(index);
        const QString whole = row.title + '\n' + row.detail;
        return role == Qt::DisplayRole ? row.title : role == Qt::ToolTipRole ? plainToolTip(whole) : whole;
    }

private:
    int m_count = 0;
    std::function<Row(int)> m_rowAt;
};

class RowList::Delegate : public QStyledItemDelegate {
public:
    Delegate(Model *model, int detailLines)
        : QStyledItemDelegate(model), m_model(model), m_detailLines(detailLines)
    {
    }

    QSize sizeHint(const QStyleOptionViewItem &option, const QModelIndex & /*index*/) const override
    {
        return {100, (1 + m_detailLines) * option.fontMetrics.lineSpacing() + 9};
    }

    void paint(QPainter *painter, const QStyleOptionViewItem &option, const QModelIndex &index) const override
    {
        const Row row = m_model->rowAt(index);
        const QFontMetrics &metrics = option.fontMetrics;
        const QRect &rect = option.rect;
        if (option.state & QStyle::State_Selected)
            painter->fillRect(rect, option.palette.highlight());
        painter->fillRect(rect.left(), rect.bottom(), rect.width(), 1, option.palette.window());
        row.icon.paint(painter, rect.left() + 5, rect.top() + 4, metrics.height(), metrics.height());

        const QRect text = rect.adjusted(metrics.height() + 10, 4, -6, -4);
        const int noteWidth = row.note.isEmpty() ? 0 : metrics.horizontalAdvance(row.note) + 8;
        painter->setPen(option.palette.text().color());
        painter->drawText(text, Qt::TextSingleLine,
                          metrics.elidedText(row.title, Qt::ElideMiddle, text.width() - noteWidth));
        painter->setPen(option.palette.placeholderText().color());
        painter->drawText(text, Qt::AlignRight, row.note);
        QString rest = row.detail;
        for (int line = 1; line <= m_detailLines && !rest.isEmpty(); ++line) {
            QString shown = rest.section('\n', 0, 0);
            // Only the last paragraph wraps.
            const bool isLast = shown.size() == rest.size();
            if (isLast && metrics.horizontalAdvance(shown) > text.width() && line < m_detailLines) {
                const auto fits = metrics.elidedText(shown, Qt::ElideRight, text.width()).size() - 1;
                const auto space = shown.lastIndexOf(' ', fits);
                shown.truncate(space > 0 ? space : fits);
            }
            painter->drawText(
                text.adjusted(0, line * metrics.lineSpacing(), 0, 0), Qt::TextSingleLine,
                metrics.elidedText(shown, isLast && m_detailLines > 1 ? Qt::ElideRight : Qt::ElideMiddle,
                                   text.width()));
            rest = rest.mid(shown.size()).trimmed();
        }
    }

private:
    Model *m_model;
    int m_detailLines;
};

RowList::RowList(const QString &accessibleName, int detailLines, QWidget *parent)
    : QListView(parent), m_model(new Model(this))
{
    setAccessibleName(accessibleName);
    setModel(m_model);
    setItemDelegate(new Delegate(m_model, detailLines));
    setUniformItemSizes(true);
    setFrameShape(NoFrame);
    setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
}

void RowList::setRows(int count, std::function<Row(int)> rowAt)
{
    if (count != m_model->rowCount({}))
        selectionModel()->reset();
    m_model->setRows(count, std::move(rowAt));
    viewport()->update();
}

void RowList::setEmptyText(const QString &text)
{
    m_emptyText = text;
    viewport()->update();
}

std::vector<int> RowList::selectedRows() const
{
    std::vector<int> rows;
    for (const QItemSelectionRange &range : selectionModel()->selection()) {
        for (int row = range.top(); row <= range.bottom(); ++row)
            rows.push_back(row);
    }
    std::ranges::sort(rows);
    return rows;
}

void RowList::selectRow(int row)
{
    selectionModel()->setCurrentIndex(m_model->index(row), QItemSelectionModel::ClearAndSelect);
}

void RowList::paintEvent(QPaintEvent *event)
{
    QListView::paintEvent(event);
    if (m_model->rowCount({}) > 0)
        return;
    QPainter painter(viewport());
    painter.setPen(palette().placeholderText().color());
    painter.drawText(viewport()->rect().adjusted(24, 12, -24, -12), Qt::AlignCenter | Qt::TextWordWrap,
                     m_emptyText);
}

} // namespace tensorgraft
