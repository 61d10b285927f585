#include "widgets/window/proving.h"

#include "widgets/convert/convert_bar.h"
#include "widgets/inspect/tensor_inspector.h"
#include "widgets/map/link_gutter.h"
#include "widgets/map/map_view.h"
#include "widgets/map/row_explainer.h"
#include "widgets/prove/doubt_view.h"
#include "widgets/prove/layer_view.h"
#include "widgets/prove/proof_bar.h"
#include "widgets/prove/proof_pane.h"
#include "widgets/window/workspace.h"

namespace tensorgraft {

void attachProving(Workspace &workspace)
{
    MapView &map = workspace.map();
    auto *prover = new Prover(workspace.document(), &workspace);
    workspace.addToToolBar(prover->proveAction(), Workspace::Shown::WithTarget);
    workspace.addToMenu(Workspace::Menu::Map,
                        {prover->proveAction(), prover->repairAction(), prover->setupAction()});
    for (const QAction *action : {prover->proveAction(), prover->setupAction()})
        QObject::connect(action, &QAction::triggered, prover, [&workspace] { workspace.showMap(); });
    QObject::connect(prover, &Prover::repairFailed, prover, [&workspace](const QString &error) {
        workspace.notices().post(
            Prover::tr("Repair failed"),
            {Message::Tone::Error, asSentence(Prover::tr("Nothing was repaired"), error)});
    });
    QObject::connect(
        prover, &Prover::changed, prover,
        [prover, gutter = map.findChild<LinkGutter *>(), explainer = map.findChild<RowExplainer *>()] {
            gutter->setEvidence(prover->evidence());
            explainer->setEvidence(prover->evidence());
        });
    QObject::connect(prover, &Prover::changed, prover, [prover, &workspace] {
        workspace.setObjection(*prover, prover->objection(),
                               Prover::tr("the output would not compute what the source does."));
    });

    auto *pane = new ProofPane(*prover);
    auto *layer = new LayerView(*prover, pane->plot(), map, workspace.recipeTabs());
    auto *doubt = new DoubtView(workspace.document(), map);
    for (QWidget *part : std::initializer_list<QWidget *>{pane, layer, doubt})
        workspace.addBesideInspector(part);
    const auto takeTurns = [layer, doubt, inspector = &workspace.inspector()] {
        layer->setVisible(layer->hasContent());
        doubt->setVisible(doubt->hasContent() && !layer->hasContent());
        inspector->setVisible(!doubt->hasContent() && !layer->hasContent());
    };
    for (const SideBySide *view : std::initializer_list<const SideBySide *>{layer, doubt})
        QObject::connect(view, &SideBySide::contentChanged, prover, takeTurns);
    const auto showDivergence = [layer] {
        layer->parentWidget()->show();
        layer->showDivergence();
    };
    workspace.addAboveTrees(
        new ProofBar(*prover, {showDivergence, [&workspace] { workspace.convertBar().open(); }}));
}

} // namespace tensorgraft
