#pragma once

#include "widgets/prove/prover.h"
#include "widgets/prove/side_by_side.h"

class QLabel;

namespace tensorgraft {

class ErrorPlot;
class MapView;
class RecipeTabs;

/// One layer of the proof: it selects the layer's tensors and their rule, and shows what both models compute
/// there until another row is picked.
class LayerView : public SideBySide {
public:
    LayerView(Prover &prover, ErrorPlot &plot, MapView &map, RecipeTabs &tabs);

    void showDivergence();

private:
    void showLayer(int position);
    void select(const std::vector<std::string> &keys);
    void dismiss();

    Prover &m_prover;
    ErrorPlot &m_plot;
    MapView &m_map;
    RecipeTabs &m_tabs;
    QLabel *m_title;
    ReviewPtr m_shown;
};

} // namespace tensorgraft
