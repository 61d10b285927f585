#include "widgets/window/viewing.h"

#include "widgets/common/actions.h"
#include "widgets/document/document.h"
#include "widgets/viewer/one_tree.h"
#include "widgets/viewer/scan_panel.h"
#include "widgets/viewer/settings_page.h"
#include "widgets/window/workspace.h"

namespace tensorgraft {

void attachViewing(Workspace &workspace)
{
    Document &document = workspace.document();
    const auto *tree = new OneTree(document, workspace.map());
    workspace.addPage(Workspace::tr("Co&nfig"), "config", new SettingsPage(document));

    auto *panel = new ScanPanel(document, workspace.map());
    workspace.addBesideInspector(panel);
    QAction *scan = makeAction(
        &workspace, Workspace::tr("Sc&an Values"), Qt::Key_F7,
        [&workspace, panel] {
            workspace.showMap();
            panel->scan();
        },
        "scan");
    scan->setIconText(Workspace::tr("Scan"));
    scan->setToolTip(Workspace::tr("Look for NaN, infinities and dead tensors (F7)"));
    scan->setEnabled(false);
    QObject::connect(&document, &Document::mappingChanged, scan,
                     [&document, scan] { scan->setEnabled(document.mapping() != nullptr); });
    workspace.addToMenu(Workspace::Menu::View, {tree->originalAction(), scan});
    workspace.addToToolBar(scan, Workspace::Shown::WithoutTarget);
}

} // namespace tensorgraft
