#pragma once

#include "widgets/inspect/inspector_page.h"

namespace tensorgraft {

class HeatmapRow;

/// Convolution kernels as a grid of filters; inflated ones frame by frame.
class FiltersPage : public InspectorPage {
    Q_OBJECT

public:
    FiltersPage();

    QString name() const override { return tr("Filters"); }
    bool suits(const ShownTensors &shown) const override;

private:
    void refresh() override;

    HeatmapRow *m_row;
    QSpinBox *m_first;
    QSpinBox *m_channel;
};

} // namespace tensorgraft
