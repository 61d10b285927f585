#include "widgets/inspect/values_page.h"

#include "widgets/inspect/plane_chooser.h"
#include "widgets/inspect/value_model.h"
#include "widgets/plots/elided_label.h"
#include "widgets/plots/surface.h"

#include <QBoxLayout>
#include <QHeaderView>
#include <QScrollBar>
#include <QTableView>

namespace tensorgraft {

ValuesPage::ValuesPage(const PlaneChooser *chooser) : m_chooser(chooser)
{
    auto *content = new QWidget;
    auto *layout = new QHBoxLayout(content);
    layout->setContentsMargins({});
    for (Panel &panel : m_panels) {
        panel = makePanel();
        layout->addWidget(panel.frame, 1);
    }
    setContent(content);

    for (const Panel &leader : m_panels) {
        for (const auto bar : {&QTableView::verticalScrollBar, &QTableView::horizontalScrollBar}) {
            connect((leader.table->*bar)(), &QScrollBar::valueChanged, this,
                    [this, model = leader.model, bar](int value) {
                        for (const Panel &other : m_panels) {
                            if (other.model->rowCount() == model->rowCount() &&
                                other.model->columnCount() == model->columnCount() &&
                                value <= (other.table->*bar)()->maximum())
                                (other.table->*bar)()->setValue(value);
                        }
                    });
        }
    }
    connect(chooser, &PlaneChooser::planeChanged, this, &ValuesPage::refresh);
}

ValuesPage::Panel ValuesPage::makePanel()
{
    const Panel panel{new QWidget, new ElidedLabel(ElidedLabel::Look::Title), new QTableView,
                      new ValueModel(this), new ElidedLabel(ElidedLabel::Look::Quiet)};
    auto *layout = new QVBoxLayout(panel.frame);
    layout->setContentsMargins({});
    layout->setSpacing(2);
    layout->addWidget(panel.title);
    layout->addWidget(panel.table, 1);
    layout->addWidget(panel.footer);

    panel.table->setModel(panel.model);
    panel.table->setSelectionMode(QAbstractItemView::SingleSelection);
    panel.table->setTabKeyNavigation(false);
    panel.table->setWordWrap(false);
    // An exponent matters more than the last digits.
    panel.table->setTextElideMode(Qt::ElideMiddle);
    panel.table->horizontalHeader()->setDefaultSectionSize(fontMetrics().horizontalAdvance("-0.00012345678") +
                                                           12);
    panel.table->verticalHeader()->setMinimumSectionSize(0);
    panel.table->verticalHeader()->setDefaultSectionSize(fontMetrics().height() + 4);
    connect(panel.model, &ValueModel::edited, this, &ValuesPage::cellEdited);
    connect(panel.model, &ValueModel::failed, panel.footer, &QLabel::setText);
    return panel;
}

void ValuesPage::goTo(std::size_t tensor, const Shape &index)
{
    const Panel &panel = m_panels.at(tensor);
    panel.table->setCurrentIndex(panel.model->cellOf(index));
    panel.table->scrollTo(panel.table->currentIndex(), QAbstractItemView::PositionAtCenter);
    panel.table->setFocus();
}

void ValuesPage::refresh()
{
    for (std::size_t i = 0; i < m_panels.size(); ++i) {
        const Panel &panel = m_panels[i];
        // What is being typed was meant for the tensor that is leaving.
        panel.table->closePersistentEditor(panel.table->currentIndex());
        panel.frame->setVisible(i < shown().tensors.size());
        if (i >= shown().tensors.size()) {
            panel.model->setSlice(nullptr, {}, false, {});
            continue;
        }
        const ShownTensor &entry = shown().tensors[i];
        panel.title->setText(entry.title);
        panel.table->setAccessibleName(entry.title);
        try {
            requireValues(*entry.tensor);
            const Plane plane = m_chooser->plane().fittedTo(entry.tensor->shape());
            panel.model->setSlice(entry.tensor, plane.rowAxis ? plane : plane.transposed(), entry.editable,
                                  shown().device);
            panel.footer->setText(panel.model->isCutShort()
                                      ? tr("Only the first %L1 along each axis").arg(ValueModel::longestSide)
                                  : entry.editable ? tr("Double-click a cell, or press F2, to change it")
                                                   : QString::fromStdString(describe(*entry.tensor)));
        } catch (const Error &error) {
            panel.model->setSlice(nullptr, {}, false, {});
            panel.footer->setText(error.what());
        }
    }
}

} // namespace tensorgraft
