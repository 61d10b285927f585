#include "widgets/inspect/heatmap_page.h"

#include "widgets/inspect/plane_chooser.h"
#include "widgets/plots/heatmap_row.h"

namespace tensorgraft {
namespace {

Surface surfaceOf(const TensorPtr &tensor, const Plane &plane)
{
    requireValues(*tensor);
    return {.values = (plane.isColumnMajor() ? plane.transposed() : plane).of(tensor),
            .transposed = plane.isColumnMajor(),
            .caption = QString::fromStdString(describe(*tensor)),
            .placeOf = [plane](std::int64_t row, std::int64_t column) {
                return indexText(plane.indexOf(row, column));
            }};
}

} // namespace

HeatmapPage::HeatmapPage(const PlaneChooser *chooser) : m_chooser(chooser), m_row(new HeatmapRow)
{
    setContent(m_row);
    connect(chooser, &PlaneChooser::planeChanged, this, &HeatmapPage::refresh);
    connect(m_row, &HeatmapRow::cellActivated, this, [this](std::size_t panel, qint64 row, qint64 column) {
        const Plane plane = m_chooser->plane().fittedTo(shown().tensors.at(panel).tensor->shape());
        emit elementActivated(panel, plane.indexOf(row, column));
    });
}

void HeatmapPage::refresh()
{
    std::vector<HeatmapSource> sources;
    for (const ShownTensor &entry : shown().tensors) {
        const auto make = [tensor = entry.tensor, plane = m_chooser->plane().fittedTo(entry.tensor->shape())](
                              const Context & /*context*/) { return surfaceOf(tensor, plane); };
        sources.push_back({entry.title, make, shown().device, entry.isTarget});
    }
    m_row->display(sources, shown().subject);
}

} // namespace tensorgraft
