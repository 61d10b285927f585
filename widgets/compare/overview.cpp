#include "widgets/compare/overview.h"

#include "widgets/compare/overview_model.h"
#include "widgets/plots/colours.h"
#include "widgets/plots/export.h"
#include "widgets/plots/surface.h"

#include <QHeaderView>
#include <QPainter>
#include <QStyledItemDelegate>
#include <QTableView>
#include <QVBoxLayout>

namespace tensorgraft {
namespace {

/// Frames the selected cell, since a highlight would hide its colour.
class FrameDelegate : public QStyledItemDelegate {
public:
    using QStyledItemDelegate::QStyledItemDelegate;

    void paint(QPainter *painter, const QStyleOptionViewItem &option, const QModelIndex &index) const override
    {
        QStyleOptionViewItem plain = option;
        plain.state &= ~(QStyle::State_Selected | QStyle::State_HasFocus);
        painter->fillRect(option.rect, option.palette.base());
        QStyledItemDelegate::paint(painter, plain, index);
        if (!option.state.testFlag(QStyle::State_Selected))
            return;
        painter->save();
        painter->setPen(
            QPen(option.palette.color(QPalette::Text), 2, Qt::SolidLine, Qt::SquareCap, Qt::MiterJoin));
        painter->drawRect(option.rect.adjusted(1, 1, -1, -1));
        painter->restore();
    }
};

/// Shortens names at their start, since their ends matter most. The style ignores a header's elide mode.
class NameHeader : public QHeaderView {
public:
    NameHeader() : QHeaderView(Qt::Vertical) {}

protected:
    void initStyleOptionForIndex(QStyleOptionHeader *option, int section) const override
    {
        QHeaderView::initStyleOptionForIndex(option, section);
        const int margin = style()->pixelMetric(QStyle::PM_HeaderMargin);
        option->text = fontMetrics().elidedText(option->text, Qt::ElideLeft, width() - 2 * margin);
    }
};

/// Shares its width between the names and the layers.
class OverviewTable : public QTableView {
public:
    OverviewTable() { setVerticalHeader(new NameHeader); }

protected:
    void updateGeometries() override
    {
        verticalHeader()->setMaximumWidth(width() * 2 / 5);
        QTableView::updateGeometries();
    }
};

class Legend : public QWidget {
public:
    explicit Legend(const OverviewModel *model) : m_model(model)
    {
        setFixedHeight(fontMetrics().height() + 4);
        connect(model, &QAbstractItemModel::dataChanged, this, [this] { update(); });
        connect(model, &QAbstractItemModel::modelReset, this, [this] { update(); });
    }

protected:
    void paintEvent(QPaintEvent * /*event*/) override
    {
        if (!m_model->range())
            return;
        QPainter painter(this);
        QRect left = rect().adjusted(4, 0, 0, 0);
        const auto write = [&](const QString &text) {
            painter.drawText(left, Qt::AlignVCenter, text);
            left.setLeft(left.left() + fontMetrics().horizontalAdvance(text) + 6);
        };
        write(Overview::tr("Relative L2  %1").arg(numberText(m_model->range()->low, 2)));
        constexpr int barWidth = 80;
        for (int x = 0; x < barWidth; ++x)
            painter.fillRect(left.left() + x, height() / 2 - 4, 1, 9,
                             colourAt(sequentialMap(), x / (barWidth - 1.0)));
        left.setLeft(left.left() + barWidth + 6);
        write(Overview::tr("%1     • explained").arg(numberText(m_model->range()->high, 2)));
    }

private:
    const OverviewModel *m_model;
};

} // namespace

Overview::Overview(const Comparison *comparison, QWidget *parent)
    : QWidget(parent), m_model(new OverviewModel(comparison, this)), m_table(new OverviewTable)
{
    auto *layout = new QVBoxLayout(this);
    layout->setContentsMargins({});
    layout->setSpacing(0);
    layout->addWidget(m_table, 1);
    layout->addWidget(new Legend(m_model));
    addPictureActions(this);

    m_table->setAccessibleName(tr("Change by layer and parameter"));
    m_table->setModel(m_model);
    m_table->setItemDelegate(new FrameDelegate(this));
    m_table->setSelectionMode(QAbstractItemView::SingleSelection);
    m_table->setTabKeyNavigation(false);
    m_table->setCornerButtonEnabled(false);
    m_table->setFrameShape(QFrame::NoFrame);
    m_table->horizontalHeader()->setMinimumSectionSize(fontMetrics().horizontalAdvance("00") + 2);
    m_table->verticalHeader()->setMinimumSectionSize(fontMetrics().height() + 4);
    m_table->verticalHeader()->setDefaultSectionSize(fontMetrics().height() + 4);
    m_table->verticalHeader()->setDefaultAlignment(Qt::AlignRight | Qt::AlignVCenter);
    for (QHeaderView *header : {m_table->horizontalHeader(), m_table->verticalHeader()}) {
        header->setHighlightSections(false);
        header->setSectionsClickable(false);
    }
    // Stretching measures every section, so it is for as many as can fit.
    connect(m_model, &QAbstractItemModel::modelReset, this, [this] {
        m_table->horizontalHeader()->setSectionResizeMode(m_model->columnCount() < 200 ? QHeaderView::Stretch
                                                                                       : QHeaderView::Fixed);
    });
    connect(m_table->selectionModel(), &QItemSelectionModel::selectionChanged, this,
            [this](const QItemSelection &selected) {
                if (const auto pair = m_model->pairAt(selected.indexes().value(0)))
                    emit pairChosen(*pair);
            });
}

void Overview::select(std::optional<std::size_t> pair)
{
    const QSignalBlocker blocker(this);
    if (pair)
        m_table->setCurrentIndex(m_model->indexOf(*pair));
    else
        m_table->clearSelection();
}

} // namespace tensorgraft
