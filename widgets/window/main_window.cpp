#include "widgets/window/main_window.h"

#include "core/base/installation.h"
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
#include "widgets/verify/run_form.h"
#include "widgets/verify/verify_view.h"
#include "widgets/window/device_status.h"
#include "widgets/window/file_commands.h"
#include "widgets/window/inspection.h"
#include "widgets/window/plan_summary.h"
#include "widgets/window/welcome_page.h"

#include <QActionGroup>
#include <QBoxLayout>
#include <QCloseEvent>
#include <QFileInfo>
#include <QMenuBar>
#include <QMimeData>
#include <QPushButton>
#include <QScreen>
#include <QSettings>
#include <QSplitter>
#include <QStackedWidget>
#include <QStatusBar>
#include <QTabBar>
#include <QToolBar>
#include <QToolButton>

namespace tensorgraft {
namespace {

enum Page { MapPage, ComparePage, VerifyPage };

QStringList localPaths(const QMimeData &data)
{
    QStringList paths;
    for (const QUrl &url : data.urls()) {
        if (url.isLocalFile())
            paths << url.toLocalFile();
    }
    return paths;
}

} // namespace

MainWindow::MainWindow(Document &document)
    : m_document(document), m_notices(new Notices),
      m_files(std::make_unique<FileCommands>(document, *m_notices, *this)),
      m_map(new MapView(document, m_files->openAction(Side::Source), m_files->openAction(Side::Target))),
      m_matcher(new AutoMatcher(document, this)), m_convertBar(new ConvertBar(document)),
      m_tabs(new RecipeTabs(document, *m_map, *m_matcher)), m_verify(new VerifyView(document)),
      m_screens(new QStackedWidget), m_pages(new QStackedWidget), m_columns(new QSplitter),
      m_rows(new QSplitter(Qt::Vertical))
{
    setAcceptDrops(true);
    setContextMenuPolicy(Qt::NoContextMenu);
    makePageActions();
    buildWorkspace();
    buildCommands();
    m_matcher->reportTo(*m_map, *m_notices);
    connect(&document, &Document::pathsChanged, this, &MainWindow::showTitle);
    connect(&document.undoStack(), &QUndoStack::cleanChanged, this, &MainWindow::showTitle);
    showTitle();

    const QSettings settings;
    if (!restoreGeometry(settings.value("geometry").toByteArray())) {
        constexpr QSize roomy(1680, 980);
        resize(roomy.boundedTo(screen()->availableSize() * 0.95));
        if (size() != roomy)
            setWindowState(Qt::WindowMaximized);
    }
    const int panelWidth = std::max(width() / 4, m_tabs->tabBar()->sizeHint().width() + 8);
    m_columns->setSizes({width() - panelWidth, panelWidth});
    m_rows->setSizes({height() * 56 / 100, height() * 44 / 100});
    m_columns->restoreState(settings.value("columns").toByteArray());
    m_rows->restoreState(settings.value("rows").toByteArray());
}

MainWindow::~MainWindow()
{
    // The parts use the file commands, which go before a base class deletes its children.
    delete centralWidget();
    m_document.disconnect(this);
    m_document.undoStack().disconnect(this);
}

jobs::InputFiles MainWindow::inputFiles() const
{
    return m_document.inputFiles();
}

void MainWindow::buildWorkspace()
{
    auto *inspector = new TensorInspector;
    auto *compare = new CompareView;
    m_inspector = inspector;
    m_rows->addWidget(m_map);
    m_rows->addWidget(inspector);
    m_pages->addWidget(m_rows);
    m_pages->addWidget(compare);
    m_columns->addWidget(m_pages);
    m_columns->addWidget(m_tabs);
    m_columns->setStretchFactor(0, 1);
    for (QSplitter *splitter : {m_rows, m_columns})
        splitter->setChildrenCollapsible(false);

    auto *drag = new KeyDrag(*m_map);
    m_linker = new Linker(m_document, *m_map, *drag);
    m_editor = new KeyEditor(m_document, *m_map, *drag);
    m_editActions = m_editor->actions() + (new ValueEditor(m_document, *m_map))->actions();
    m_editActions << makeSeparator(this) << (new TensorExporter(m_document, *m_map, *m_notices))->actions();
    new RowExplainer(m_document, *m_map, *m_linker, *m_matcher);
    new Inspection(m_document, *m_map, *inspector, *compare);
    auto *status = new DeviceStatus;
    statusBar()->setSizeGripEnabled(false);
    // Permanent, or a menu's empty status tips would hide it.
    statusBar()->addPermanentWidget(status, 1);
    connect(&m_document, &Document::deviceChanged, status,
            [this, status] { status->setDevice(QString::fromStdString(m_document.device())); });
    connect(m_convertBar, &ConvertBar::problemsRequested, this, &MainWindow::showProblems);

    m_screens->addWidget(new WelcomePage(m_document, *m_files, m_pageActions[VerifyPage]));
    m_screens->addWidget(m_columns);
    m_screens->addWidget(m_verify);
    connect(&m_document, &Document::mappingChanged, this, &MainWindow::showPage);
    setCentralWidget(new QWidget);
    auto *layout = new QVBoxLayout(centralWidget());
    layout->setContentsMargins({});
    layout->setSpacing(0);
    layout->addWidget(m_notices);
    layout->addWidget(m_convertBar);
    layout->addWidget(m_screens, 1);
}

void MainWindow::buildCommands()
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
                        copyCommandLine(m_document, m_convertBar->outputPath(), m_files->saveRecipeAction()));
    });
    const auto follow = [this, convert, copy] {
        const MappedPlanPtr &mapping = m_document.mapping();
        convert->setText(!mapping || mapping->hasTarget() ? tr("&Convert…") : tr("Save &As…"));
        convert->setToolTip(tr("Write the output (Ctrl+Shift+S)"));
        convert->setEnabled(mapping != nullptr);
        copy->setEnabled(mapping != nullptr);
    };
    connect(&m_document, &Document::mappingChanged, this, follow);
    follow();
    const auto about = [this] {
        m_notices->post(tr("About"),
                        {Message::Tone::Plain,
                         tr("Tensorgraft %1, on Qt %2. Free software under the GNU GPL, version 3 or later.")
                             .arg(displayText(programVersion()), qVersion())});
    };

    const auto line = [this] { return QList{makeSeparator(this)}; };
    const auto addMenu = [this](const QString &title, const QList<QAction *> &actions) {
        menuBar()->addMenu(title)->addActions(actions);
    };
    addMenu(tr("&File"), m_files->fileActions() + line() + QList{convert, copy} + line() +
                             QList{makeAction(this, tr("&Quit"), Qt::CTRL | Qt::Key_Q, [this] { close(); })});
    addMenu(tr("&Edit"), QList{undo, redo} + line() + m_editActions);
    addMenu(tr("&Map"), m_linker->actions() + line() +
                            QList{m_matcher->matchAction(), m_matcher->acceptAllAction(),
                                  m_matcher->acceptSureAction(), m_matcher->rejectAllAction()});
    addMenu(tr("&Recipe"), m_files->recipeActions());
    addMenu(tr("&View"),
            m_pageActions + line() + m_map->viewActions() + line() +
                QList{makePanelSwitch(tr("&Inspector"), Qt::Key_F9, m_inspector),
                      makePanelSwitch(tr("&Recipe Panel"), Qt::Key_F10, m_tabs), makeThemeMenu()});
    addMenu(tr("&Help"), {makeAction(this, tr("&About"), {}, about)});
    buildToolBar({undo, redo}, m_pageActions, convert);

    connect(m_map, &MapView::menuRequested, this, [this](const QPoint &position) {
        auto *menu = new QMenu(this);
        menu->setAttribute(Qt::WA_DeleteOnClose);
        for (const QList<QAction *> &group : {m_linker->actions(), m_editActions}) {
            for (QAction *action : group) {
                if (action->isEnabled())
                    menu->addAction(action);
            }
            menu->addSeparator();
        }
        menu->popup(position);
    });
}

void MainWindow::buildToolBar(const QList<QAction *> &history, const QList<QAction *> &pages,
                              QAction *convert)
{
    QToolBar *bar = addToolBar(tr("Tools"));
    bar->setMovable(false);
    bar->setIconSize({16, 16});
    const auto addButtons = [bar](const QList<QAction *> &actions, bool withText) {
        QList<QAction *> holders;
        for (QAction *action : actions)
            holders << bar->addWidget(buttonFor(action, withText));
        return holders << bar->addSeparator();
    };
    addButtons(pages, true);
    addButtons(QList{m_files->saveRecipeAction()} + history, false);
    const QList<QAction *> forEditing = addButtons(m_editor->mainActions(), true);
    const QList<QAction *> forMapping = addButtons({m_linker->linkAction(), m_matcher->matchAction()}, true);
    bar->addActions({m_map->previousProblemAction(), m_map->nextProblemAction()});
    auto *gap = new QWidget;
    gap->setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Preferred);
    bar->addWidget(gap);
    auto *summary = new PlanSummary(m_document);
    connect(summary, &QToolButton::clicked, this, &MainWindow::showProblems);
    bar->addWidget(summary);
    auto *write = new QPushButton(convert->icon(), {});
    connect(write, &QPushButton::clicked, convert, &QAction::trigger);
    connect(convert, &QAction::changed, write, [write, convert] {
        write->setText(convert->text().remove('&'));
        write->setToolTip(convert->toolTip());
    });
    bar->addWidget(write);

    bar->hide();
    connect(&m_document, &Document::mappingChanged, bar, [this, bar, forEditing, forMapping] {
        const MappedPlanPtr &mapping = m_document.mapping();
        bar->setVisible(mapping != nullptr);
        for (QAction *holder : forEditing + forMapping)
            holder->setVisible(mapping && mapping->hasTarget() == forMapping.contains(holder));
    });
}

void MainWindow::makePageActions()
{
    const auto show = [this] { showPage(); };
    m_pageActions = {makeAction(this, tr("&Map"), Qt::CTRL | Qt::Key_1, show, "map"),
                     makeAction(this, tr("C&ompare"), Qt::CTRL | Qt::Key_2, show, "compare"),
                     makeAction(this, tr("&Verify"), Qt::CTRL | Qt::Key_3, show, "verify")};
    auto *group = new QActionGroup(this);
    for (QAction *action : std::as_const(m_pageActions))
        group->addAction(action)->setCheckable(true);
    m_pageActions[MapPage]->setChecked(true);
    for (const QAction *action : m_map->viewActions())
        connect(action, &QAction::triggered, m_pageActions[MapPage], &QAction::trigger);
}

void MainWindow::showPage()
{
    if (m_pageActions[VerifyPage]->isChecked()) {
        m_screens->setCurrentWidget(m_verify);
        return;
    }
    m_pages->setCurrentIndex(m_pageActions[ComparePage]->isChecked() ? ComparePage : MapPage);
    const int screen = m_document.mapping() ? 1 : 0;
    if (screen == m_screens->currentIndex())
        return;
    m_screens->setCurrentIndex(screen);
    m_map->view(Side::Source).setFocus();
}

void MainWindow::showProblems()
{
    if (m_pageActions[VerifyPage]->isChecked())
        m_pageActions[MapPage]->trigger();
    m_tabs->showProblems();
}

QAction *MainWindow::makeThemeMenu()
{
    auto *menu = new QMenu(tr("&Theme"), this);
    auto *group = new QActionGroup(menu);
    for (const auto &[title, theme] :
         {std::pair(tr("&System"), Theme::System), std::pair(tr("&Light"), Theme::Light),
          std::pair(tr("&Dark"), Theme::Dark)}) {
        QAction *action =
            group->addAction(makeAction(menu, title, {}, [theme = theme] { chooseTheme(theme); }));
        action->setCheckable(true);
        action->setChecked(theme == chosenTheme());
        menu->addAction(action);
    }
    return menu->menuAction();
}

QAction *MainWindow::makePanelSwitch(const QString &text, const QKeySequence &shortcut, QWidget *panel)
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
    connect(menuBar(), &QMenuBar::hovered, action,
            [action, panel] { action->setChecked(!panel->isHidden()); });
    return action;
}

void MainWindow::showTitle()
{
    const auto nameOf = [](const QString &path) {
        return displayText(QFileInfo(path).fileName().toStdString()).replace("[*]", "[*][*]");
    };
    QString title = nameOf(m_document.path(Side::Source));
    if (!title.isEmpty() && !m_document.path(Side::Target).isEmpty())
        title += " → " + nameOf(m_document.path(Side::Target));
    if (!m_document.recipePath().isEmpty())
        title += " (" + nameOf(m_document.recipePath()) + ')';
    setWindowTitle(title + (title.isEmpty() ? "[*]" : "[*] — ") + "Tensorgraft");
    setWindowModified(m_document.isModified());
}

void MainWindow::closeEvent(QCloseEvent *event)
{
    if (!m_mayClose && m_convertBar->isConverting()) {
        event->ignore();
        m_notices->post(
            tr("Closing"),
            {Message::Tone::Warning,
             tr("The output is still being written. Wait for it, or cancel it, and then close.")});
        return;
    }
    if (m_verify->hasUnsavedWork()) {
        event->ignore();
        const auto closeAnyway = [this] {
            m_verify->giveUpUnsavedWork();
            QMetaObject::invokeMethod(this, &QWidget::close, Qt::QueuedConnection);
        };
        m_notices->post(tr("Closing"), {Message::Tone::Warning,
                                        tr("The weights that distilling has found are not saved."),
                                        {{tr("Show Them"), [this] { m_pageActions[VerifyPage]->trigger(); }},
                                         {tr("Discard and Quit"), closeAnyway}}});
        return;
    }
    if (!m_mayClose && m_document.isModified()) {
        event->ignore();
        m_files->whenRecipeMayBeLost([this] {
            m_mayClose = true;
            QMetaObject::invokeMethod(this, &QWidget::close, Qt::QueuedConnection);
        });
        return;
    }
    m_files->closeInOrder();
    QSettings settings;
    settings.setValue("geometry", saveGeometry());
    settings.setValue("columns", m_columns->saveState());
    settings.setValue("rows", m_rows->saveState());
}

void MainWindow::dragEnterEvent(QDragEnterEvent *event)
{
    event->setDropAction(Qt::CopyAction);
    event->setAccepted(!localPaths(*event->mimeData()).isEmpty());
}

void MainWindow::dropEvent(QDropEvent *event)
{
    const QWidget *right = m_map->view(Side::Target).parentWidget();
    const bool isOnRight =
        right->isVisible() && right->rect().contains(right->mapFrom(this, event->position().toPoint()));
    m_files->openPaths(localPaths(*event->mimeData()), isOnRight ? Side::Target : Side::Source);
    event->setDropAction(Qt::CopyAction);
    event->accept();
}

} // namespace tensorgraft
