#include "widgets/plots/heatmap_row.h"

#include "widgets/plots/export.h"

#include <QAction>
#include <QHBoxLayout>

namespace tensorgraft {
namespace {

constexpr QRectF wholeView(0, 0, 1, 1);

} // namespace

HeatmapRow::HeatmapRow(QWidget *parent)
    : QWidget(parent), m_clipOutliers(new QAction(tr("Clip &Outliers"), this))
{
    auto *layout = new QHBoxLayout(this);
    layout->setContentsMargins({});
    for (std::size_t i = 0; i < m_panels.size(); ++i) {
        auto *panel = m_panels[i] = new HeatmapPanel;
        layout->addWidget(panel, 1);
        panel->hide();
        Heatmap *heatmap = panel->heatmap();
        connect(panel, &HeatmapPanel::drawingChanged, this, &HeatmapRow::shareRange);
        connect(heatmap, &Heatmap::viewMoved, this, [this, heatmap] { setView(heatmap->view()); });
        connect(heatmap, &Heatmap::pointed, this, [this](const QPointF &point) { pointAt(point); });
        connect(heatmap, &Heatmap::pointerLeft, this, [this] { pointAt(std::nullopt); });
        connect(heatmap, &Heatmap::activated, this, [this, heatmap, i](const QPointF &point) {
            if (const auto cell = heatmap->cellAt(point); cell && cell->row >= 0)
                emit cellActivated(i, cell->row, cell->column);
        });
    }

    auto *showWhole = new QAction(tr("Show the &Whole\t0"), this);
    connect(showWhole, &QAction::triggered, this, [this] { setView(wholeView); });
    m_clipOutliers->setCheckable(true);
    m_clipOutliers->setChecked(true);
    connect(m_clipOutliers, &QAction::toggled, this, &HeatmapRow::shareRange);
    addActions({showWhole, m_clipOutliers});
    addPictureActions(this);
}

void HeatmapRow::display(const std::vector<HeatmapSource> &sources, const QString &subject)
{
    if (!sources.empty() && std::exchange(m_subject, subject) != subject)
        setView(wholeView);
    for (std::size_t i = 0; i < m_panels.size(); ++i)
        m_panels[i]->setVisible(i < sources.size());
    // Each picture is read for its panel's size.
    layout()->activate();
    for (std::size_t i = 0; i < m_panels.size(); ++i) {
        if (i < sources.size())
            m_panels[i]->display(sources[i]);
        else
            m_panels[i]->clear();
    }
}

void HeatmapRow::setView(const QRectF &view)
{
    for (HeatmapPanel *panel : m_panels)
        panel->setView(view);
}

void HeatmapRow::pointAt(const std::optional<QPointF> &point)
{
    for (HeatmapPanel *panel : m_panels)
        panel->pointAt(point);
}

ValueRange HeatmapRow::ownRangeOf(const Drawing &drawing) const
{
    const ValueRange whole = drawing.range.value_or(ValueRange());
    const double reach = std::max(-whole.low, whole.high);
    switch (drawing.surface->scale) {
    case Surface::Scale::Cosine: return {-1, 1};
    case Surface::Scale::Difference: return {-reach, reach};
    default: return m_clipOutliers->isChecked() ? drawing.bulk.value_or(whole) : whole;
    }
}

void HeatmapRow::shareRange()
{
    const auto shares = [](const HeatmapPanel *panel) {
        const auto &drawing = panel->heatmap()->drawing();
        return drawing && drawing->range && drawing->surface->scale == Surface::Scale::Shared &&
               !panel->hasOwnScale();
    };
    ValueRange shared{qInf(), -qInf()};
    for (const HeatmapPanel *panel : m_panels) {
        if (shares(panel)) {
            const ValueRange own = ownRangeOf(*panel->heatmap()->drawing());
            shared = {std::min(shared.low, own.low), std::max(shared.high, own.high)};
        }
    }
    for (HeatmapPanel *panel : m_panels) {
        if (const auto &drawing = panel->heatmap()->drawing())
            panel->setRange(shares(panel) ? shared : ownRangeOf(*drawing));
    }
}

} // namespace tensorgraft
