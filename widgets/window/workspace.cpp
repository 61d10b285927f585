#include "widgets/window/workspace.h"

#include "widgets/common/actions.h"
#include "widgets/common/plain_text.h"
#include "widgets/common/theme.h"
#include "widgets/compare/compare_view.h"
#include "widgets/convert/command_line.h"
#include "widgets/convert/convert_bar.h"
#include "widgets/document/document.h"
#include "widgets/edit/key_editor.h"
#include "widgets/edit/tensor_exporter.h"
#include "widgets/edit/value_editor.h"
#include "widgets/inspect/tensor_inspector.h"
#include "widgets/map/auto_matcher.h"
#include "widgets/map/key_drag.h"
#include "widgets/map/key_view.h"
#include "widgets/map/linker.h"
#include "widgets/map/map_view.h"
#include "widgets/map/row_explainer.h"
#include "widgets/recipe/recipe_tabs.h"
#include "widgets/verify/verify_view.h"
#include "widgets/window/file_commands.h"
#include "widgets/window/inspection.h"
#include "widgets/window/plan_summary.h"
#include "widgets/window/proving.h"
#include "widgets/window/recent_files.h"
#include "widgets/window/recovery.h"
#include "widgets/window/saving.h"
#include "widgets/window/sources.h"
#include "widgets/window/viewing.h"
#include "widgets/window/welcome_page.h"

#include <QActionGroup>
#include <QBoxLayout>
#include <QMenu>
#include <QPushButton>
#include <QSettings>
#include <QSplitter>
#include <QStackedWidget>
#include <QTabBar>
#include <QToolBar>
#include <QToolButton>

namespace tensorgraft {
namespace {

constexpr int roomyWidth = 1500;

} // namespace

Workspace::Workspace(Document &document, MainWindow &host)
    : m_host(host), m_document(document), m_notices(new Notices),
      m_files(std::make_unique<FileCommands>(*this)),
      m_saving(std::make_unique<Saving>(document, *m_notices, *this)),
      m_recovery(std::make_unique<Recovery>(document)),
      m_map(new MapView(document, m_files->openAction(Side::Source), m_files->openAction(Side::Target))),
      m_matcher(new AutoMatcher(document, this)), m_convertBar(new ConvertBar(document)),
      m_tabs(new RecipeTabs(document, *m_map, *m_matcher)), m_verify(new VerifyView(document)),
      m_inspector(new TensorInspector), m_compare(new CompareView), m_drag(new KeyDrag(*m_map)),
      m_linker(new Linker(document, *m_map, *m_drag)), m_editor(new KeyEditor(document, *m_map, *m_drag)),
      m_toolBar(new QToolBar(tr("Tools"))), m_pageActions(new QActionGroup(this)),
      m_screens(new QStackedWidget), m_pages(new QStackedWidget), m_columns(new QSplitter),
      m_rows(new QSplitter(Qt::Vertical)), m_lowerPanes(new QSplitter)
{
    buildViews();
    buildCommands();
    m_matcher->reportTo(*m_map, *m_notices);
    connectSaving();
    attachViewing(*this);
    attachSources(*this);
    attachProving(*this);
}

Workspace::~Workspace()
{
    m_document.disconnect(this);
    // The document lives on, and what it still has to do would report to the views.
    const QSignalBlocker quiet(m_document);
    m_document.cancel();
    // The latest first: what was attached uses the views, and they use the file commands.
    while (!children().isEmpty())
        delete children().last();
}

void Workspace::connectSaving()
{
    CheckpointSaver &saver = m_saving->saver();
    saver.setReaderCheck([this] { return m_convertBar->isConverting(); });
    connect(m_convertBar, &ConvertBar::written, m_saving.get(), &Saving::noteWritten);
    connect(&saver, &CheckpointSaver::saveAsRequested, m_convertBar, &ConvertBar::open);
    connect(&saver, &CheckpointSaver::problemsRequested, this, &Workspace::showProblems);
    // An edit made meanwhile would be lost with the recipe.
    connect(&saver, &CheckpointSaver::savingChanged, this, [this](bool isSaving) {
        for (QWidget *part : std::initializer_list<QWidget *>{m_toolBar, m_convertBar, m_screens})
            part->setEnabled(!isSaving);
        for (QMenu *each : m_menus)
            each->setEnabled(!isSaving);
        if (!isSaving)
            focusTree();
    });
    addCloseGuard([this, &saver] {
        return m_convertBar->isConverting() || saver.isSaving()
                   ? tr("The output is still being written. Wait for it, or cancel it, and then close.")
                   : QString();
    });
}

void Workspace::buildViews()
{
    auto *trees = new QWidget;
    m_aroundTrees = new QVBoxLayout(trees);
    m_aroundTrees->addWidget(m_map, 1);
    m_lowerPanes->addWidget(m_inspector);
    m_rows->addWidget(trees);
    m_rows->addWidget(m_lowerPanes);
    m_pages->addWidget(m_rows);
    m_pages->addWidget(m_compare);
    m_columns->addWidget(m_pages);
    m_columns->addWidget(m_tabs);
    m_columns->setStretchFactor(0, 1);
    for (QSplitter *splitter : {m_rows, m_columns, m_lowerPanes})
        splitter->setChildrenCollapsible(false);

    m_showMap = makePageAction(tr("&Map"), "map", m_rows);
    makePageAction(tr("C&ompare"), "compare", m_compare);
    m_showVerify = makePageAction(tr("&Verify"), "verify", m_verify);
    m_showMap->setChecked(true);
    m_chosenPage = m_rows;
    for (const QAction *action : m_map->viewActions())
        connect(action, &QAction::triggered, this, &Workspace::showMap);

    new RowExplainer(m_document, *m_map, *m_linker, *m_matcher);
    new Inspection(m_document, *m_map, *m_inspector, *m_compare);
    connect(m_convertBar, &ConvertBar::problemsRequested, this, &Workspace::showProblems);

    m_screens->addWidget(new WelcomePage(m_document, *m_files, m_showVerify));
    m_screens->addWidget(m_columns);
    m_screens->addWidget(m_verify);
    connect(&m_document, &Document::mappingChanged, this, &Workspace::showPage);
    auto *column = new QVBoxLayout(this);
    column->addWidget(m_toolBar);
    column->addWidget(m_notices);
    column->addWidget(m_convertBar);
    column->addWidget(m_screens, 1);
    for (QLayout *each : {layout(), trees->layout()}) {
        each->setContentsMargins({});
        each->setSpacing(0);
    }
}

void Workspace::buildCommands()
{
    QAction *undo = m_document.undoStack().createUndoAction(this);
    QAction *redo = m_document.undoStack().createRedoAction(this);
    undo->setShortcut(QKeySequence::Undo);
    redo->setShortcuts({Qt::CTRL | Qt::SHIFT | Qt::Key_Z, Qt::CTRL | Qt::Key_Y});
    undo->setIcon(themedIcon("undo"));
    redo->setIcon(themedIcon("redo"));
    QAction *convert = makeAction(
        this, tr("&Convert…"), Qt::CTRL | Qt::SHIFT | Qt::Key_S, [this] { m_convertBar->open(); }, "convert");
    QAction *copy = makeAction(this, tr("Cop&y Command Line"), Qt::CTRL | Qt::SHIFT | Qt::Key_C, [this] {
        m_notices->post(tr("Command line"),
                        copyCommandLine(m_document, m_convertBar->output(), m_saving->saveRecipeAction()));
    });
    const auto follow = [this, convert, copy] {
        const MappedPlanPtr &mapping = m_document.mapping();
        convert->setText(!mapping || !mapping->isOneFile() ? tr("&Convert…") : tr("Save &As…"));
        convert->setToolTip(tr("Write the output (Ctrl+Shift+S)"));
        convert->setEnabled(mapping != nullptr);
        copy->setEnabled(mapping != nullptr);
    };
    connect(&m_document, &Document::mappingChanged, this, follow);
    follow();

    const auto line = [this] { return QList{makeSeparator(this)}; };
    const QList<QAction *> edits = m_editor->actions() + (new ValueEditor(m_document, *m_map))->actions() +
                                   line() + (new TensorExporter(m_document, *m_map, *m_notices))->actions();
    m_menus = {new QMenu(tr("&File"), this), new QMenu(tr("&Edit"), this), new QMenu(tr("&Map"), this),
               new QMenu(tr("&Recipe"), this), new QMenu(tr("&View"), this)};
    addToMenu(Menu::File, m_files->fileActions());
    addToMenu(Menu::File, {m_saving->saveAction(), convert, copy});
    addToMenu(Menu::Edit, {undo, redo});
    addToMenu(Menu::Edit, edits);
    addToMenu(Menu::Map, m_linker->actions());
    addToMenu(Menu::Map, {m_matcher->matchAction(), m_matcher->acceptAllAction(),
                          m_matcher->acceptSureAction(), m_matcher->rejectAllAction()});
    addToMenu(Menu::Recipe,
              m_files->recipeActions() + QList{m_saving->saveRecipeAction(), m_saving->exportAction()});
    addToMenu(Menu::Recipe, m_files->replayActions());
    addToMenu(Menu::View, m_pageActions->actions());
    m_endOfPageItems = menu(Menu::View).addSeparator();
    addToMenu(Menu::View, m_map->viewActions());
    addToMenu(Menu::View, {makePanelSwitch(tr("&Inspector"), Qt::Key_F9, m_lowerPanes),
                           makePanelSwitch(tr("&Recipe Panel"), Qt::Key_F10, m_tabs)});
    addToContextMenu(m_linker->actions());
    addToContextMenu(edits);
    connect(m_map, &MapView::menuRequested, this, &Workspace::showContextMenu);
    buildToolBar({undo, redo}, convert);
}

void Workspace::buildToolBar(const QList<QAction *> &history, QAction *convert)
{
    m_toolBar->setIconSize({16, 16});
    for (QAction *action : m_pageActions->actions())
        m_toolBar->addWidget(buttonFor(action, true));
    m_endOfPageButtons = m_toolBar->addSeparator();
    for (QAction *action : QList{m_saving->saveAction()} + history)
        m_toolBar->addWidget(buttonFor(action));
    m_toolBar->addSeparator();
    m_endOfTools = m_toolBar->addSeparator();
    for (QAction *action : m_editor->mainActions()) {
        m_editButtons << buttonFor(action, true);
        addTool(m_editButtons.last(), Shown::WithoutTarget);
    }
    for (QAction *action : {m_linker->linkAction(), m_matcher->matchAction()})
        addToToolBar(action, Shown::WithTarget);
    m_toolBar->addActions({m_map->previousProblemAction(), m_map->nextProblemAction()});
    auto *gap = new QWidget;
    gap->setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Preferred);
    m_toolBar->addWidget(gap);
    m_summary = new PlanSummary(m_document);
    connect(m_summary, &QToolButton::clicked, this, &Workspace::showProblems);
    m_toolBar->addWidget(m_summary);
    auto *write = new QPushButton(convert->icon(), {});
    connect(write, &QPushButton::clicked, convert, &QAction::trigger);
    connect(convert, &QAction::changed, write, [write, convert] {
        write->setText(convert->text().remove('&'));
        write->setToolTip(convert->toolTip());
    });
    m_toolBar->addWidget(write);

    m_toolBar->hide();
    connect(&m_document, &Document::mappingChanged, m_toolBar,
            [this] { m_toolBar->setVisible(m_document.mapping() != nullptr); });
}

void Workspace::addToMenu(Menu which, const QList<QAction *> &actions)
{
    if (const QList<QAction *> present = menu(which).actions();
        !present.isEmpty() && !present.last()->isSeparator())
        menu(which).addSeparator();
    menu(which).addActions(actions);
}

void Workspace::addToContextMenu(const QList<QAction *> &actions)
{
    m_contextGroups << actions;
}

void Workspace::showContextMenu(const QPoint &position)
{
    auto *popup = new QMenu(this);
    popup->setAttribute(Qt::WA_DeleteOnClose);
    for (const QList<QAction *> &group : std::as_const(m_contextGroups)) {
        for (QAction *action : group) {
            if (action->isEnabled())
                popup->addAction(action);
        }
        popup->addSeparator();
    }
    popup->popup(position);
}

void Workspace::addToToolBar(QAction *action, Shown shown)
{
    addTool(buttonFor(action, true), shown);
}

void Workspace::addTool(QToolButton *button, Shown shown)
{
    QAction *holder = m_toolBar->insertWidget(m_endOfTools, button);
    const QAction *action = button->defaultAction();
    // These act on the selection in the trees.
    const bool needsMap = m_editButtons.contains(button);
    const auto follow = [this, holder, action, shown, needsMap] {
        const MappedPlanPtr &mapping = m_document.mapping();
        holder->setVisible(mapping && action->isVisible() && (!needsMap || m_showMap->isChecked()) &&
                           (shown == Shown::Always || mapping->hasTarget() == (shown == Shown::WithTarget)));
    };
    connect(&m_document, &Document::mappingChanged, holder, follow);
    connect(action, &QAction::visibleChanged, holder, follow);
    connect(m_showMap, &QAction::toggled, holder, follow);
    follow();
}

QAction *Workspace::makePageAction(const QString &text, const QString &icon, QWidget *page)
{
    const QKeySequence shortcut(QString("Ctrl+%1").arg(m_pageActions->actions().size() + 1));
    const auto choose = [this, page] {
        m_chosenPage = page;
        showPage();
        if (page == m_compare)
            page->setFocus();
    };
    QAction *action = m_pageActions->addAction(makeAction(this, text, shortcut, choose, icon));
    action->setCheckable(true);
    return action;
}

QAction *Workspace::addPage(const QString &text, const QString &icon, QWidget *page)
{
    m_pages->addWidget(page);
    QAction *action = makePageAction(text, icon, page);
    menu(Menu::View).insertAction(m_endOfPageItems, action);
    QAction *holder = m_toolBar->insertWidget(m_endOfPageButtons, buttonFor(action, true));
    connect(action, &QAction::visibleChanged, holder, [this, holder, action] {
        holder->setVisible(action->isVisible());
        if (!action->isVisible() && action->isChecked())
            showMap();
    });
    return action;
}

void Workspace::addAboveTrees(QWidget *bar)
{
    m_aroundTrees->insertWidget(m_aroundTrees->indexOf(m_map), bar);
}

void Workspace::addBelowTrees(QWidget *bar)
{
    m_aroundTrees->addWidget(bar);
}

void Workspace::addBesideInspector(QWidget *pane)
{
    m_lowerPanes->insertWidget(m_lowerPanes->indexOf(m_inspector), pane);
}

void Workspace::addRecipeTab(const QString &title, QWidget *page)
{
    m_tabs->addTab(page, title);
}

void Workspace::addDropHandler(DropHandler handler)
{
    m_dropHandlers.insert(m_dropHandlers.begin(), std::move(handler));
}

void Workspace::addCloseGuard(std::function<QString()> reason)
{
    m_closeGuards.push_back(std::move(reason));
}

void Workspace::showPage()
{
    if (m_chosenPage == m_verify) {
        m_screens->setCurrentWidget(m_verify);
        return;
    }
    m_pages->setCurrentWidget(m_chosenPage);
    makeRoomForCompare();
    const int screen = m_document.mapping() ? 1 : 0;
    if (screen == m_screens->currentIndex())
        return;
    m_screens->setCurrentIndex(screen);
    focusTree();
}

/// In a small window, a recipe without rules gives way.
void Workspace::makeRoomForCompare()
{
    const MappedPlanPtr &mapping = m_document.mapping();
    const bool needsRoom =
        m_chosenPage == m_compare && width() < roomyWidth && mapping && mapping->request.recipe.rules.empty();
    if (std::exchange(m_needsRoom, needsRoom) == needsRoom)
        return;
    if (needsRoom) {
        m_hasGivenWay = !m_tabs->isHidden();
        m_tabs->hide();
    } else if (m_hasGivenWay) {
        m_tabs->show();
    }
}

void Workspace::resizeEvent(QResizeEvent * /*event*/)
{
    for (QToolButton *button : std::as_const(m_editButtons))
        button->setToolButtonStyle(width() < roomyWidth ? Qt::ToolButtonIconOnly
                                                        : Qt::ToolButtonTextBesideIcon);
}

void Workspace::focusTree()
{
    if (const MappedPlanPtr &mapping = m_document.mapping(); mapping && isVisible())
        m_map->view(mapping->isOneFile() ? Side::Target : Side::Source).setFocus();
}

void Workspace::setObjection(const QString &brief)
{
    m_summary->setObjection(brief);
}

void Workspace::showMap()
{
    m_showMap->trigger();
}

void Workspace::showProblems()
{
    if (m_chosenPage == m_verify)
        showMap();
    m_tabs->showProblems();
}

QAction *Workspace::makePanelSwitch(const QString &text, const QKeySequence &shortcut, QWidget *panel)
{
    const QString key = "hides" + QString(text).remove('&').remove(' ');
    if (QSettings().value(key).toBool())
        panel->hide();
    QAction *action = makeAction(this, text, shortcut, [panel, key] {
        panel->setVisible(panel->isHidden());
        QSettings().setValue(key, panel->isHidden());
    });
    action->setCheckable(true);
    // A panel also shows itself when it has something to say.
    connect(&menu(Menu::View), &QMenu::aboutToShow, action,
            [action, panel] { action->setChecked(!panel->isHidden()); });
    return action;
}

QString Workspace::title() const
{
    QString names = nameOfFile(m_document.path(Side::Source));
    for (const QString &added : m_document.addedPaths())
        names += " + " + nameOfFile(added);
    if (!names.isEmpty() && !m_document.path(Side::Target).isEmpty())
        names += " → " + nameOfFile(m_document.path(Side::Target));
    if (!m_document.recipePath().isEmpty())
        names += " (" + nameOfFile(m_document.recipePath()) + ')';
    return names.trimmed();
}

void Workspace::dropFiles(const QStringList &paths, const QPoint &globalPosition)
{
    if (m_saving->saver().isSaving())
        return;
    const bool isAlone = m_map->view(Side::Source).parentWidget()->isHidden();
    std::optional<Side> onto;
    for (const Side side : {Side::Source, Side::Target}) {
        const QWidget *pane = m_map->view(side).parentWidget();
        if (pane->isVisible() && pane->rect().contains(pane->mapFromGlobal(globalPosition)))
            onto = isAlone ? Side::Source : side;
    }
    if (std::ranges::none_of(m_dropHandlers, [&](const DropHandler &takes) { return takes(paths, onto); }))
        m_files->openPaths(paths, onto.value_or(Side::Source));
}

QString Workspace::reasonToStay() const
{
    for (const auto &guard : m_closeGuards) {
        if (QString reason = guard(); !reason.isEmpty())
            return reason;
    }
    return {};
}

bool Workspace::mayClose() const
{
    return reasonToStay().isEmpty() && !m_verify->hasUnsavedWork() && !m_saving->hasUnsavedWork();
}

void Workspace::askToClose(const std::function<void()> &close)
{
    if (const QString reason = reasonToStay(); !reason.isEmpty()) {
        m_notices->post(tr("Closing"), {Message::Tone::Warning, reason});
    } else if (m_verify->hasUnsavedWork()) {
        const auto closeAnyway = [this, close] {
            // Writing may have begun while the notice stood.
            reasonToStay().isEmpty() ? m_saving->whenWorkMayBeLost(close) : askToClose(close);
        };
        m_notices->post(tr("Closing"), {Message::Tone::Warning,
                                        tr("The weights that distilling has found are not saved."),
                                        {{tr("Show Them"), [this] { m_showVerify->trigger(); }},
                                         {tr("Discard and Close"), closeAnyway}}});
    } else {
        m_saving->whenWorkMayBeLost(close);
    }
}

void Workspace::restoreLayout(const QSize &windowSize)
{
    const int panelWidth = std::max(windowSize.width() / 4, m_tabs->tabBar()->sizeHint().width() + 8);
    m_columns->setSizes({windowSize.width() - panelWidth, panelWidth});
    m_rows->setSizes({windowSize.height() * 56 / 100, windowSize.height() * 44 / 100});
    const QSettings settings;
    m_columns->restoreState(settings.value("columns").toByteArray());
    m_rows->restoreState(settings.value("rows").toByteArray());
}

void Workspace::saveLayout() const
{
    QSettings settings;
    settings.setValue("columns", m_columns->saveState());
    settings.setValue("rows", m_rows->saveState());
}

} // namespace tensorgraft
