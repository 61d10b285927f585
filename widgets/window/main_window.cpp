#include "widgets/window/main_window.h"

#include "widgets/common/actions.h"
#include "widgets/common/message_bar.h"
#include "widgets/common/plain_text.h"
#include "widgets/common/theme.h"
#include "widgets/document/document.h"
#include "widgets/window/device_status.h"
#include "widgets/window/file_commands.h"
#include "widgets/window/help.h"
#include "widgets/window/recent_files.h"
#include "widgets/window/recovery.h"
#include "widgets/window/recovery_offer.h"
#include "widgets/window/saving.h"
#include "widgets/window/workspace.h"

#include <QActionGroup>
#include <QApplication>
#include <QBoxLayout>
#include <QCloseEvent>
#include <QMenuBar>
#include <QMimeData>
#include <QScreen>
#include <QSettings>
#include <QStatusBar>
#include <QTabBar>
#include <QTabWidget>
#include <QWindow>

namespace tensorgraft {
namespace {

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

MainWindow::MainWindow()
{
    build();
    addTab();
}

MainWindow::MainWindow(Document &document)
{
    build();
    addTabFor(document);
}

MainWindow::~MainWindow()
{
    m_tabs->disconnect(this);
    // Before the documents, which are children too.
    for (Workspace *each : workspaces())
        release(*each);
    qDeleteAll(workspaces());
}

void MainWindow::build()
{
    setAcceptDrops(true);
    setContextMenuPolicy(Qt::NoContextMenu);
    m_tabs = new QTabWidget;
    m_tabs->tabBar()->setAccessibleName(tr("Documents"));
    m_tabs->setDocumentMode(true);
    m_tabs->setTabBarAutoHide(true);
    // The Tab key would stick where it hands the focus to its hidden bar.
    m_tabs->setFocusProxy(nullptr);
    m_tabs->setFocusPolicy(Qt::NoFocus);
    m_tabs->setTabsClosable(true);
    m_tabs->setMovable(true);
    m_tabs->setElideMode(Qt::ElideMiddle);
    m_tabs->tabBar()->setSelectionBehaviorOnRemove(QTabBar::SelectPreviousTab);
    m_notices = new Notices;
    setCentralWidget(new QWidget);
    auto *layout = new QVBoxLayout(centralWidget());
    layout->setContentsMargins({});
    layout->setSpacing(0);
    layout->addWidget(m_notices);
    layout->addWidget(m_tabs, 1);
    connect(m_tabs, &QTabWidget::currentChanged, this, &MainWindow::showCurrentTab);
    connect(m_tabs, &QTabWidget::tabCloseRequested, this,
            [this](int index) { closeTab(*workspaces().at(index)); });

    m_status = new DeviceStatus;
    statusBar()->setSizeGripEnabled(false);
    // Permanent, or a menu's empty status tips would hide it.
    statusBar()->addPermanentWidget(m_status, 1);

    const auto stepper = [this](int step) {
        return [this, step] {
            m_tabs->setCurrentIndex((m_tabs->currentIndex() + step + m_tabs->count()) % m_tabs->count());
        };
    };
    m_fileActions = {
        makeAction(this, tr("&New Tab"), Qt::CTRL | Qt::SHIFT | Qt::Key_N, [this] { addTab(); }),
        makeAction(this, tr("Ne&xt Tab"), Qt::CTRL | Qt::Key_PageDown, stepper(1)),
        makeAction(this, tr("Pre&vious Tab"), Qt::CTRL | Qt::Key_PageUp, stepper(-1)),
        makeAction(this, tr("Close Ta&b"), Qt::CTRL | Qt::Key_W, [this] { closeTab(workspace()); }),
        makeAction(this, tr("&Quit"), Qt::CTRL | Qt::Key_Q, [this] { close(); })};
    m_theme = makeThemeMenu();
    // They work also while a tab has switched its menus off.
    addActions(m_fileActions);
    m_help = makeHelpMenu(*this, *m_notices);
    offerRecovery(*this, *m_notices);

    if (!restoreGeometry(QSettings().value("geometry").toByteArray())) {
        constexpr QSize roomy(1680, 980);
        resize(roomy.boundedTo(screen()->availableSize() * 0.95));
        if (size() != roomy)
            setWindowState(Qt::WindowMaximized);
    }
}

Workspace &MainWindow::workspace() const
{
    return *static_cast<Workspace *>(m_tabs->currentWidget());
}

QList<Workspace *> MainWindow::workspaces() const
{
    QList<Workspace *> all;
    for (int index = 0; index < m_tabs->count(); ++index)
        all << static_cast<Workspace *>(m_tabs->widget(index));
    return all;
}

MapView &MainWindow::map() const
{
    return workspace().map();
}

jobs::InputFiles MainWindow::inputFiles() const
{
    jobs::InputFiles all;
    for (const Workspace *each : workspaces()) {
        const jobs::InputFiles files = each->document().inputFiles();
        all.checkpoints.insert(all.checkpoints.end(), files.checkpoints.begin(), files.checkpoints.end());
        all.others.insert(all.others.end(), files.others.begin(), files.others.end());
    }
    return all;
}

Workspace &MainWindow::addTab()
{
    return addTabFor(*new Document(this));
}

Workspace &MainWindow::addTabFor(Document &document)
{
    auto *added = new Workspace(document, *this);
    added->addToMenu(Workspace::Menu::File, m_fileActions);
    added->addToMenu(Workspace::Menu::View, {m_theme});
    if (m_tabs->count() > 0 && workspace().document().mapping())
        workspace().saveLayout();
    added->restoreLayout(size());
    connect(&added->saving(), &Saving::changed, this, &MainWindow::showTitles);
    connect(&document, &Document::deviceChanged, this, &MainWindow::showCurrentTab);
    m_tabs->setCurrentIndex(m_tabs->addTab(added, {}));
    return *added;
}

void MainWindow::closeTab(Workspace &closed)
{
    finishTyping();
    if (!closed.mayClose())
        m_tabs->setCurrentWidget(&closed);
    closed.askToClose([this, &closed] {
        QMetaObject::invokeMethod(&closed, [this, &closed] { removeTab(closed); }, Qt::QueuedConnection);
    });
}

void MainWindow::removeTab(Workspace &closed)
{
    if (m_tabs->indexOf(&closed) < 0)
        return;
    if (m_tabs->count() == 1)
        addTab();
    release(closed);
    closed.recovery().discardCopy();
    m_tabs->removeTab(m_tabs->indexOf(&closed));
    Document &document = closed.document();
    if (document.parent() == this)
        connect(&closed, &QObject::destroyed, &document, &QObject::deleteLater);
    closed.deleteLater();
}

/// The document outlives the views, which what it still has to do would call back.
void MainWindow::release(Workspace &closed)
{
    Document &document = closed.document();
    document.disconnect(this);
    closed.saving().disconnect(this);
    const QSignalBlocker quiet(document);
    document.cancel();
}

void MainWindow::showCurrentTab()
{
    menuBar()->clear();
    for (QMenu *menu : workspace().menus())
        menuBar()->addMenu(menu);
    menuBar()->addMenu(m_help);
    m_status->setDevice(QString::fromStdString(workspace().document().device()));
    showTitles();
}

void MainWindow::showTitles()
{
    for (Workspace *each : workspaces()) {
        const int index = m_tabs->indexOf(each);
        const QString title = each->title();
        m_tabs->setTabText(index, (title.isEmpty() ? tr("New Tab") : withoutMnemonics(title)) +
                                      (each->saving().hasUnsavedWork() ? "*" : ""));
        m_tabs->setTabToolTip(index, plainToolTip(each->document().path(Side::Source)));
    }
    const QString title = workspace().title().replace("[*]", "[*][*]");
    setWindowTitle(title + (title.isEmpty() ? "[*]" : "[*] — ") + "Tensorgraft");
    setWindowModified(workspace().saving().hasUnsavedWork());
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

void MainWindow::closeEvent(QCloseEvent *event)
{
    finishTyping();
    const QList<const Workspace *> givenUp = std::exchange(m_givenUp, {});
    for (Workspace *each : workspaces()) {
        if (each->mayClose() || givenUp.contains(each))
            continue;
        event->ignore();
        m_tabs->setCurrentWidget(each);
        each->askToClose([this, givenUp, each] {
            m_givenUp = givenUp;
            m_givenUp << each;
            QMetaObject::invokeMethod(this, &QWidget::close, Qt::QueuedConnection);
        });
        return;
    }
    for (const Workspace *each : workspaces())
        each->recovery().discardCopy();
    QSettings().setValue("geometry", saveGeometry());
    workspace().saveLayout();
}

void MainWindow::showEvent(QShowEvent * /*event*/)
{
    windowHandle()->installEventFilter(this);
}

/// Takes files before any text field does, which would type their address and tell their source to move them.
bool MainWindow::eventFilter(QObject *watched, QEvent *event)
{
    const QEvent::Type type = event->type();
    auto *drag = type == QEvent::DragEnter || type == QEvent::DragMove || type == QEvent::Drop
                     ? static_cast<QDropEvent *>(event)
                     : nullptr;
    if (!drag || !drag->mimeData()->hasUrls())
        return QMainWindow::eventFilter(watched, event);
    if (type == QEvent::Drop) {
        dropEvent(drag);
    } else {
        drag->setDropAction(Qt::CopyAction);
        // Asking for the names is a round trip to their source, so a move goes by the first answer.
        if (type == QEvent::DragEnter)
            m_takesDrag = !QApplication::activeModalWidget() && !localPaths(*drag->mimeData()).isEmpty();
        drag->setAccepted(m_takesDrag);
    }
    return true;
}

void MainWindow::dragEnterEvent(QDragEnterEvent *event)
{
    event->setDropAction(Qt::CopyAction);
    event->setAccepted(!localPaths(*event->mimeData()).isEmpty());
}

void MainWindow::dropEvent(QDropEvent *event)
{
    // There are none when the program that they came from has ended meanwhile.
    if (const QStringList paths = localPaths(*event->mimeData()); !paths.isEmpty())
        workspace().dropFiles(paths, mapToGlobal(event->position().toPoint()));
    event->setDropAction(Qt::CopyAction);
    event->accept();
}

} // namespace tensorgraft
