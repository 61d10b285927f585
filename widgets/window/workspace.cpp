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
#include "widgets/recipe/rules_panel.h"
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

#include <QBoxLayout>
#include <QMenu>

namespace tensorgraft {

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
      m_pages(new Pages(document, {m_map, m_inspector, m_compare, m_verify, m_tabs})), m_menus(*this)
{
    buildViews();
    buildCommands();
    m_matcher->reportTo(*m_map, *m_notices);
    connectSaving();
    connect(&m_tabs->rules(), &RulesPanel::refusalChanged, this, [this](bool isRefused) {
        setObjection(*m_tabs, isRefused ? tr("An edit is not applied") : QString(),
                     tr("the output would follow the rule as it was."));
    });
    attachViewing(*this);
    attachSources(*this);
    attachProving(*this);
}

Workspace::~Workspace()
{
    m_document.disconnect(this);
    // The latest first: what was attached uses the views, and they use the file commands.
    while (!children().isEmpty())
        delete children().last();
    // A field that lost the focus on the way has asked for an edit, whose answer would go to its view.
    const QSignalBlocker quiet(m_document);
    m_document.cancel();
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
        for (QWidget *part : std::initializer_list<QWidget *>{m_toolBar, m_convertBar, m_pages})
            part->setEnabled(!isSaving);
        for (QMenu *each : m_menus.all())
            each->setEnabled(!isSaving);
        if (!isSaving)
            m_pages->focusTree();
    });
}

void Workspace::buildViews()
{
    new RowExplainer(m_document, *m_map, *m_linker, *m_matcher);
    new Inspection(m_document, *m_map, *m_inspector, *m_compare);
    connect(m_convertBar, &ConvertBar::problemsRequested, this, &Workspace::showProblems);
    m_pages->setWelcomePage(new WelcomePage(m_document, *m_files, m_pages->verifyAction()));
    auto *column = new QVBoxLayout(this);
    column->setContentsMargins({});
    column->setSpacing(0);
    column->addWidget(m_notices);
    column->addWidget(m_convertBar);
    column->addWidget(m_pages, 1);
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
        m_document.whenIdle(*this, [this] {
            m_notices->post(tr("Command line"), copyCommandLine(m_document, m_convertBar->output(),
                                                                m_saving->saveRecipeAction()));
        });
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
    addToMenu(Menu::View, m_map->viewActions());
    addToMenu(Menu::View, {m_menus.makePanelSwitch(tr("&Inspector"), Qt::Key_F9, m_pages->lowerPanes()),
                           m_menus.makePanelSwitch(tr("&Recipe Panel"), Qt::Key_F10, m_tabs)});
    m_menus.addToContextMenu(m_linker->actions());
    m_menus.addToContextMenu(edits);
    connect(m_map, &MapView::menuRequested, this,
            [this](const QPoint &position) { m_menus.showContextMenu(position); });

    m_toolBar = new ToolBar(m_document, {m_pages->mapAction(),
                                         {m_saving->saveAction(), undo, redo},
                                         m_editor->mainActions(),
                                         {m_map->previousProblemAction(), m_map->nextProblemAction()},
                                         convert});
    static_cast<QBoxLayout *>(layout())->insertWidget(0, m_toolBar);
    for (QAction *action : m_pages->pageActions()) {
        m_menus.addPage(action);
        m_toolBar->addPage(action);
    }
    for (QAction *action : {m_linker->linkAction(), m_matcher->matchAction()})
        addToToolBar(action, Shown::WithTarget);
    connect(&m_toolBar->summary(), &QToolButton::clicked, this, &Workspace::showProblems);
}

QAction *Workspace::addPage(const QString &text, const QString &icon, QWidget *page)
{
    QAction *action = m_pages->addPage(text, icon, page);
    m_menus.addPage(action);
    m_toolBar->addPage(action);
    return action;
}

void Workspace::addRecipeTab(const QString &title, QWidget *page)
{
    m_tabs->addTab(page, title);
}

void Workspace::addDropHandler(DropHandler handler)
{
    m_dropHandlers.insert(m_dropHandlers.begin(), std::move(handler));
}

void Workspace::setObjection(const QObject &from, const QString &brief, const QString &consequence)
{
    if (brief.isEmpty())
        m_objections.remove(&from);
    else
        m_objections[&from] = {brief, brief + ": " + consequence};
    QStringList briefs;
    QStringList sentences;
    for (const auto &[one, sentence] : std::as_const(m_objections)) {
        briefs << one;
        sentences << sentence;
    }
    m_toolBar->summary().setObjection(briefs.join("; "));
    m_convertBar->setObjection(sentences.join('\n'));
}

void Workspace::showMap()
{
    m_pages->mapAction()->trigger();
}

void Workspace::showProblems()
{
    if (m_pages->verifyAction()->isChecked())
        showMap();
    m_tabs->showProblems();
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

bool Workspace::isWriting() const
{
    return m_convertBar->isConverting() || m_saving->saver().isSaving();
}

bool Workspace::mayClose() const
{
    return !isWriting() && !m_document.isEditing() && !m_verify->hasUnsavedWork() &&
           !m_saving->hasUnsavedWork();
}

void Workspace::askToClose(const std::function<void()> &close)
{
    if (isWriting()) {
        m_notices->post(
            tr("Closing"),
            {Message::Tone::Warning,
             tr("The output is still being written. Wait for it, or cancel it, and then close.")});
    } else if (m_verify->hasUnsavedWork()) {
        const auto closeAnyway = [this, close] {
            // Writing may have begun while the notice stood.
            isWriting() ? askToClose(close) : m_saving->whenWorkMayBeLost(close);
        };
        m_notices->post(tr("Closing"), {Message::Tone::Warning,
                                        tr("The weights that distilling has found are not saved."),
                                        {{tr("Show Them"), [this] { m_pages->verifyAction()->trigger(); }},
                                         {tr("Discard and Close"), closeAnyway}}});
    } else {
        m_saving->whenWorkMayBeLost(close);
    }
}

} // namespace tensorgraft
