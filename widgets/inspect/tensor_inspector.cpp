#include "widgets/inspect/tensor_inspector.h"

#include "core/stats/chunk_reader.h"
#include "widgets/common/plain_text.h"
#include "widgets/inspect/filters_page.h"
#include "widgets/inspect/heatmap_page.h"
#include "widgets/inspect/histogram_page.h"
#include "widgets/inspect/plane_chooser.h"
#include "widgets/inspect/positions_page.h"
#include "widgets/inspect/statistics_table.h"
#include "widgets/inspect/tool_row.h"
#include "widgets/inspect/values_page.h"
#include "widgets/plots/export.h"

#include <QBoxLayout>
#include <QLabel>
#include <QStackedLayout>
#include <QStackedWidget>
#include <QTabBar>
#include <QToolButton>

namespace tensorgraft {
namespace {

std::vector<ShownTensor> presentAmong(const InspectedTensors &tensors)
{
    std::vector<ShownTensor> present = {
        {tensors.source, TensorInspector::tr("Source"), tensors.editable && !tensors.converted.tensor},
        {tensors.converted, TensorInspector::tr("Converted"), tensors.editable},
        {tensors.target, TensorInspector::tr("Target"), false, true}};
    std::erase_if(present, [](const ShownTensor &entry) { return !entry.tensor; });
    return present;
}

ShownTensors shownAmong(const InspectedTensors &tensors)
{
    ShownTensors shown{.tensors = presentAmong(tensors), .device = tensors.device};
    const auto hasData = [](const ShownTensor &entry) { return entry.tensor->hasData(); };
    if (std::ranges::any_of(shown.tensors, hasData))
        std::erase_if(shown.tensors, std::not_fn(hasData));
    for (ShownTensor &entry : shown.tensors) {
        const bool leads = !shown.lead || entry.tensor == tensors.converted.tensor;
        entry.editable = entry.editable && isReal(entry.tensor->dtype());
        entry.tensor = realParts(entry.tensor);
        shown.lead = leads ? entry.tensor : shown.lead;
    }
    if (!shown.tensors.empty())
        shown.subject = shown.tensors.front().title;
    return shown;
}

} // namespace

TensorInspector::TensorInspector(QWidget *parent)
    : QWidget(parent), m_chooser(new PlaneChooser), m_statistics(new StatisticsTable),
      m_statisticsButton(new QToolButton), m_tabs(new QTabBar), m_pageStack(new QStackedWidget),
      m_emptyOrFull(new QStackedLayout(this))
{
    auto *heatmap = new HeatmapPage(m_chooser);
    auto *values = new ValuesPage(m_chooser);
    m_pages = {new PositionsPage, new FiltersPage, heatmap, new HistogramPage, values};
    for (InspectorPage *page : m_pages) {
        m_tabs->addTab(page->name());
        m_pageStack->addWidget(page);
    }

    m_emptyOrFull->addWidget(hintLabel(tr("Select a tensor to see its statistics, pictures and values.")));
    auto *full = new QWidget;
    auto *grid = new QGridLayout(full);
    grid->setContentsMargins(6, 4, 6, 4);
    grid->setVerticalSpacing(4);
    grid->addWidget(m_statistics, 1, 0);
    grid->addWidget(makeToolRow(), 0, 0, 1, 2);
    grid->addWidget(m_pageStack, 1, 1);
    grid->setColumnStretch(1, 1);
    grid->setRowStretch(1, 1);
    m_emptyOrFull->addWidget(full);

    connect(m_tabs, &QTabBar::currentChanged, this, [this](int page) {
        m_prefersSpecialPage =
            page < HeatmapTab ||
            (page == HeatmapTab && !m_tabs->isTabVisible(PositionsTab) && !m_tabs->isTabVisible(FiltersTab));
        m_generalPage = page < HeatmapTab ? m_generalPage : page;
        refreshPage();
    });
    connect(values, &ValuesPage::cellEdited, this, &TensorInspector::cellEdited);
    connect(heatmap, &HeatmapPage::elementActivated, this,
            [this, values](std::size_t tensor, const Shape &index) {
                m_tabs->setCurrentIndex(ValuesTab);
                values->goTo(tensor, index);
            });
}

QWidget *TensorInspector::makeToolRow()
{
    m_tabs->setAccessibleName(tr("Views of the tensor"));
    m_tabs->setDrawBase(false);
    m_tabs->setExpanding(false);
    m_tabs->setUsesScrollButtons(false);

    auto *controls = new QWidget;
    auto *controlsLayout = new QHBoxLayout(controls);
    controlsLayout->setContentsMargins(6, 0, 0, 0);
    controlsLayout->addWidget(m_chooser);
    for (const InspectorPage *page : m_pages)
        controlsLayout->addWidget(page->controls());
    controlsLayout->addStretch();

    m_statisticsButton->setText(tr("Statistics"));
    m_statisticsButton->setCheckable(true);
    m_statisticsButton->setAutoRaise(true);
    connect(m_statisticsButton, &QToolButton::clicked, this, [this](bool wanted) {
        m_wantsStatistics = wanted;
        placeStatistics();
    });

    auto *save = new QToolButton;
    save->setText(tr("PNG…"));
    save->setToolTip(tr("Export this view as a picture"));
    save->setAccessibleName(save->toolTip());
    save->setAutoRaise(true);
    connect(save, &QToolButton::clicked, this, [this] { exportPicture(m_pageStack); });

    auto *buttons = new QWidget;
    auto *layout = new QHBoxLayout(buttons);
    layout->setContentsMargins({});
    layout->addWidget(m_statisticsButton);
    layout->addWidget(save);
    return new ToolRow(m_tabs, controls, buttons);
}

void TensorInspector::show(const InspectedTensors &tensors)
{
    m_tensors = tensors;
    m_isStale = true;
    if (isVisible())
        refresh();
}

void TensorInspector::showEvent(QShowEvent * /*event*/)
{
    if (m_isStale)
        refresh();
}

void TensorInspector::resizeEvent(QResizeEvent * /*event*/)
{
    placeStatistics();
}

void TensorInspector::placeStatistics()
{
    constexpr int narrowestPicture = 260;
    const int room = width() - m_statistics->sizeHint().width();
    const bool isShown =
        m_wantsStatistics.value_or(room >= narrowestPicture * std::ssize(shownAmong(m_tensors).tensors));
    m_statistics->setVisible(isShown);
    m_statisticsButton->setChecked(isShown);
}

void TensorInspector::refresh()
{
    m_isStale = false;
    const ShownTensors shown = shownAmong(m_tensors);
    m_emptyOrFull->setCurrentIndex(shown.tensors.empty() ? 0 : 1);
    m_statistics->display(presentAmong(m_tensors), m_tensors.device);
    placeStatistics();
    if (shown.lead)
        m_chooser->setShape(shown.lead->shape(), std::exchange(m_subject, shown.subject) == shown.subject);

    const QSignalBlocker blocker(m_tabs);
    int page = m_generalPage;
    for (const int special : {FiltersTab, PositionsTab}) {
        const bool suits = m_pages[special]->suits(shown);
        // In Qt 6.4, a call that changes nothing makes the bar forget an earlier one's new layout.
        if (m_tabs->isTabVisible(special) != suits)
            m_tabs->setTabVisible(special, suits);
        page = suits && m_prefersSpecialPage ? special : page;
    }
    // Its layout would keep the room of a hidden tab.
    m_tabs->updateGeometry();
    m_tabs->setCurrentIndex(page);
    refreshPage();
}

void TensorInspector::refreshPage()
{
    const int current = m_tabs->currentIndex();
    const ShownTensors shown = shownAmong(m_tensors);
    m_pageStack->setCurrentIndex(current);
    m_chooser->setVisible((current == HeatmapTab || current == ValuesTab) && shown.lead &&
                          shown.lead->rank() > 1);
    for (int page = 0; page < std::ssize(m_pages); ++page) {
        m_pages[page]->controls()->setVisible(page == current);
        m_pages[page]->display(page == current ? shown : ShownTensors());
    }
}

} // namespace tensorgraft
