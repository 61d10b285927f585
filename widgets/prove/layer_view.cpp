#include "widgets/prove/layer_view.h"

#include "core/diff/difference.h"
#include "widgets/common/actions.h"
#include "widgets/common/plain_text.h"
#include "widgets/map/key_view.h"
#include "widgets/map/map_view.h"
#include "widgets/plots/elided_label.h"
#include "widgets/prove/error_plot.h"
#include "widgets/recipe/recipe_tabs.h"

#include <QBoxLayout>
#include <QToolButton>

namespace tensorgraft {

LayerView::LayerView(Prover &prover, ErrorPlot &plot, MapView &map, RecipeTabs &tabs)
    : m_prover(prover), m_plot(plot), m_map(map), m_tabs(tabs),
      m_title(new ElidedLabel(ElidedLabel::Look::Plain))
{
    m_title->setAccessibleName(tr("Layer"));
    header().addWidget(m_title, 1);
    header().addWidget(
        buttonFor(makeAction(this, tr("Back to the Inspector"), {}, [this] { dismiss(); }, "close")));
    connect(&plot, &ErrorPlot::picked, this, &LayerView::showLayer);
    for (const Side side : {Side::Source, Side::Target})
        connect(&map.view(side), &KeyView::picked, this, &LayerView::dismiss);
    connect(&prover, &Prover::changed, this, [this] {
        if (m_shown != m_prover.review())
            dismiss();
    });
}

void LayerView::showDivergence()
{
    if (m_prover.review() && m_prover.review()->review.divergence)
        showLayer(static_cast<int>(*m_prover.review()->review.divergence));
}

void LayerView::showLayer(int position)
{
    const ReviewPtr outcome = m_prover.review();
    const Review &review = outcome->review;
    const LayerError &layer = review.layers[position];
    const bool isFirst = review.divergence == static_cast<std::size_t>(position);
    select(isFirst && !review.suspects.empty() ? review.suspects : layer.keys);

    m_shown = outcome;
    m_plot.mark(position);
    m_title->setText(
        (isFirst ? tr("First divergence, after %1: a relative %2") : tr("After %1: a relative %2"))
            .arg(displayText(layer.name), numberText(layer.error, 2)) +
        (layer.isCropped ? tr("; the rows around the largest error") : QString()));
    display({{tr("Source's activation"), layer.teacher},
             {tr("Target's activation"), layer.student},
             {tr("Difference"), subtracted(layer.student, layer.teacher), Surface::Scale::Difference}},
            displayText(layer.name));
}

void LayerView::select(const std::vector<std::string> &keys)
{
    KeyView &view = m_map.view(Side::Target);
    if (keys.empty() || !view.keys().mapping())
        return;
    m_map.view(Side::Source).clearSelection();
    // Revealing opens the groups on the way, and the first keeps the cursor.
    constexpr std::size_t most = 16;
    const std::span shown(keys.data(), std::min(keys.size(), most));
    for (const std::string &key : shown.subspan(1))
        m_map.reveal(Side::Target, key);
    m_map.reveal(Side::Target, shown.front());
    for (const std::string &key : shown) {
        if (const int id = view.keys().tree().findLeaf(key); id > 0)
            view.selectionModel()->select(view.keys().indexOf(view.keys().representative(id)),
                                          QItemSelectionModel::Select | QItemSelectionModel::Rows);
    }
    if (const PlannedTensor *planned = view.keys().mapping()->plan.find(keys.front());
        planned && planned->rule >= 0)
        m_tabs.showRule(planned->rule);
}

void LayerView::dismiss()
{
    if (!std::exchange(m_shown, nullptr))
        return;
    m_plot.mark(-1);
    display({});
}

} // namespace tensorgraft
