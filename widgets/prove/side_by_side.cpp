#include "widgets/prove/side_by_side.h"

#include "core/stats/plane.h"
#include "widgets/plots/heatmap_row.h"

#include <QBoxLayout>

namespace tensorgraft {

SideBySide::SideBySide() : m_header(new QHBoxLayout), m_row(new HeatmapRow)
{
    auto *layout = new QVBoxLayout(this);
    layout->setContentsMargins(6, 4, 6, 2);
    layout->setSpacing(4);
    layout->addLayout(m_header);
    layout->addWidget(m_row, 1);
    hide();
}

void SideBySide::display(const std::vector<Shown> &tensors, const QString &subject, const std::string &device)
{
    if (std::exchange(m_hasContent, !tensors.empty()) != !tensors.empty())
        emit contentChanged();
    std::vector<HeatmapSource> sources;
    for (const Shown &shown : tensors) {
        const auto make = [shown](const Context &) {
            requireValues(*shown.tensor);
            return Surface{.values = asMatrix(shown.tensor),
                           .scale = shown.scale,
                           .caption = QString::fromStdString(describe(*shown.tensor))};
        };
        sources.push_back({shown.title, make, device});
    }
    m_row->display(sources, subject);
}

} // namespace tensorgraft
