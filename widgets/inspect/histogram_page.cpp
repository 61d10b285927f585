#include "widgets/inspect/histogram_page.h"

#include "widgets/plots/histogram_view.h"

#include <QAction>
#include <QCheckBox>

namespace tensorgraft {

HistogramPage::HistogramPage() : m_view(new HistogramView)
{
    setContent(m_view);
    auto *logarithmic = new QCheckBox(tr("Logarithmic"));
    addControl({}, logarithmic);
    connect(logarithmic, &QCheckBox::toggled, m_view->logarithmic(), &QAction::setChecked);
    connect(m_view->logarithmic(), &QAction::toggled, logarithmic, &QCheckBox::setChecked);
}

void HistogramPage::refresh()
{
    std::vector<HistogramView::Series> series;
    for (const ShownTensor &entry : shown().tensors)
        series.push_back({entry.role, entry.tensor});
    m_view->display(std::move(series), shown().device);
}

} // namespace tensorgraft
