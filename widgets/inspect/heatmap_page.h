#pragma once

#include "widgets/inspect/inspector_page.h"

namespace tensorgraft {

class HeatmapRow;
class PlaneChooser;

/// A slice of each tensor, in colour.
class HeatmapPage : public InspectorPage {
    Q_OBJECT

public:
    explicit HeatmapPage(const PlaneChooser *chooser);

    QString name() const override { return tr("Heatmap"); }

signals:
    void elementActivated(std::size_t tensor, const tensorgraft::Shape &index);

private:
    void refresh() override;

    const PlaneChooser *m_chooser;
    HeatmapRow *m_row;
};

} // namespace tensorgraft
