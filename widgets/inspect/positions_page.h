#pragma once

#include "widgets/inspect/inspector_page.h"

class QComboBox;

namespace tensorgraft {

class HeatmapRow;

/// Position embeddings, seen four ways.
class PositionsPage : public InspectorPage {
    Q_OBJECT

public:
    PositionsPage();

    QString name() const override { return tr("Positions"); }
    bool suits(const ShownTensors &shown) const override;

private:
    void refresh() override;

    HeatmapRow *m_row;
    QComboBox *m_view;
    QSpinBox *m_channel;
    QSpinBox *m_tiles;
    QSpinBox *m_gridWidth;
    QSpinBox *m_prefix;
};

} // namespace tensorgraft
