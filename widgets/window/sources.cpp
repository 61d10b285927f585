#include "widgets/window/sources.h"

#include "core/edit/source_edits.h"
#include "widgets/common/actions.h"
#include "widgets/common/file_dialogs.h"
#include "widgets/document/document.h"
#include "widgets/map/map_view.h"
#include "widgets/merge/merge_form.h"
#include "widgets/merge/merge_preview.h"
#include "widgets/merge/source_offer.h"
#include "widgets/merge/sources_panel.h"
#include "widgets/recipe/recipe_tabs.h"
#include "widgets/window/file_commands.h"
#include "widgets/window/workspace.h"

namespace tensorgraft {
namespace {

using Sources = std::vector<PlanSource>;

/// Puts the views of widgets/merge into a workspace, and leads dropped and chosen files to them.
class SourceCommands : public QObject {
public:
    explicit SourceCommands(Workspace &workspace)
        : m_workspace(workspace), m_document(workspace.document()), m_offer(new SourceOffer(m_document)),
          m_preview(new MergePreview), m_adders(makeAdders()), m_panel(new SourcesPanel(m_document, m_adders))
    {
        workspace.addAboveTrees(m_offer);
        workspace.addBesideInspector(m_preview);
        workspace.addRecipeTab(tr("Sources"), m_panel);
        workspace.addToMenu(Workspace::Menu::File, m_adders);
        QAction *merge = makeAction(this, tr("Merge"), {}, [this] { showPanel(); }, "merge");
        merge->setToolTip(tr("Fold an adapter in, or merge models with this one"));
        workspace.addToToolBar(merge, Workspace::Shown::WithoutTarget);
        workspace.addDropHandler(
            [this](const QStringList &paths, std::optional<Side> onto) { return takeDrop(paths, onto); });

        connect(m_offer, &SourceOffer::added, this, &SourceCommands::showPanel);
        connect(m_offer, &SourceOffer::openRequested, this,
                [this](const QStringList &paths, Side side) { m_workspace.files().openPaths(paths, side); });
        connect(&m_document, &Document::pathsChanged, this, &SourceCommands::followPaths);
        connect(&m_document, &Document::deviceChanged, this, &SourceCommands::preview);
        connect(&workspace.map(), &MapView::currentChanged, this, &SourceCommands::preview);
        m_preview->runAheadOf(m_document);
        followPaths();
        // Last, so that it is deleted before what it uses.
        setParent(&workspace);
    }

private:
    QList<QAction *> makeAdders()
    {
        const auto add = [this](const QString &path) {
            m_document.openAside({path}, [this](const Sources &opened) { m_offer->add(opened); });
        };
        const QString title = tr("Add an Adapter or a Model");
        return {makeAction(this, tr("&Add Adapter or Model…"), {},
                           [this, title, add] { chooseCheckpoint(&m_workspace, title, false, add); }),
                makeAction(this, tr("Add Adapter or Model Folder…"), {},
                           [this, title, add] { chooseCheckpoint(&m_workspace, title, true, add); }),
                makeAction(this, tr("Add from the Hub…"), {},
                           [this, title, add] { chooseOnHub(&m_workspace, title, add); })};
    }

    void followPaths()
    {
        const std::size_t count = m_document.sources().size();
        for (QAction *action : std::as_const(m_adders))
            action->setEnabled(count > 0);
        m_preview->setVisible(count > 1);
        RecipeTabs &tabs = m_workspace.recipeTabs();
        tabs.setTabVisible(tabs.indexOf(m_panel), count > 1 || m_document.path(Side::Target).isEmpty());
    }

    void showPanel()
    {
        m_workspace.showMap();
        m_workspace.recipeTabs().show();
        m_workspace.recipeTabs().setCurrentWidget(m_panel);
    }

    void preview()
    {
        const MappedPlanPtr &mapping = m_document.mapping();
        if (!mapping)
            return;
        const PlannedTensor *planned =
            mapping->request.sources.size() > 1 ? m_workspace.map().inspectedOutput() : nullptr;
        m_preview->display(*mapping, planned, m_document.device());
        m_panel->mergeForm().markLayerOf(planned ? planned->key : "");
    }

    bool takeDrop(const QStringList &paths, std::optional<Side> onto)
    {
        if (std::ranges::any_of(paths, isRecipePath) || (m_document.sources().empty() && paths.size() < 2))
            return false;
        m_document.openAside(paths, [this, paths, onto](const Sources &opened) {
            if (!offer(opened, onto))
                m_workspace.files().openPaths(paths, onto.value_or(Side::Source));
        });
        return true;
    }

    /// Returns whether the files can be merged: adapters wherever they are dropped, and a model on the
    /// source.
    bool offer(Sources dropped, std::optional<Side> onto)
    {
        const auto models = std::ranges::count_if(dropped, std::not_fn(isAdapter));
        if (m_document.sources().empty()) {
            if (models != 1)
                return false;
            const auto base = std::ranges::find_if_not(dropped, isAdapter);
            m_document.open(Side::Source, QString::fromStdString(base->checkpoint->path()));
            dropped.erase(base);
            // Its turn comes when the base is open.
            m_document.openAside({}, [this, dropped](const Sources &) {
                if (!m_document.sources().empty())
                    m_offer->offer(dropped, true);
            });
            return true;
        }
        const bool isModelOnSource =
            dropped.size() == 1 && onto == Side::Source && m_document.path(Side::Target).isEmpty();
        if (isAdapter(m_document.sources().front()) || (models > 0 && !isModelOnSource))
            return false;
        m_workspace.showMap();
        m_offer->offer(dropped, models == 0);
        return true;
    }

    Workspace &m_workspace;
    Document &m_document;
    SourceOffer *m_offer;
    MergePreview *m_preview;
    QList<QAction *> m_adders;
    SourcesPanel *m_panel;
};

} // namespace

void attachSources(Workspace &workspace)
{
    new SourceCommands(workspace);
}

} // namespace tensorgraft
