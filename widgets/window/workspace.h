#pragma once

#include "widgets/document/mapped_plan.h"

#include <QWidget>

#include <array>
#include <functional>
#include <memory>
#include <optional>

class QActionGroup;
class QBoxLayout;
class QMenu;
class QSplitter;
class QStackedWidget;
class QToolBar;
class QToolButton;

namespace tensorgraft {

class AutoMatcher;
class CompareView;
class ConvertBar;
class Document;
class FileCommands;
class KeyDrag;
class KeyEditor;
class Linker;
class MainWindow;
class MapView;
class Notices;
class PlanSummary;
class RecipeTabs;
class Recovery;
class Saving;
class TensorInspector;
class VerifyView;

/// One tab of the window: all views, menus and running jobs of one document, which must outlive it.
class Workspace : public QWidget {
public:
    enum class Menu { File, Edit, Map, Recipe, View };
    enum class Shown { Always, WithTarget, WithoutTarget };
    /// `onto` is the tree under the pointer, if any. Returns whether it takes the files; one that must read
    /// them to know takes them, and hands them to `files().openPaths` if they are not its own.
    using DropHandler = std::function<bool(const QStringList &paths, std::optional<Side> onto)>;

    Workspace(Document &document, MainWindow &host);
    ~Workspace() override;

    MainWindow &host() const { return m_host; }
    Document &document() const { return m_document; }
    Notices &notices() const { return *m_notices; }
    FileCommands &files() const { return *m_files; }
    Saving &saving() const { return *m_saving; }
    Recovery &recovery() const { return *m_recovery; }
    MapView &map() const { return *m_map; }
    KeyDrag &drag() const { return *m_drag; }
    Linker &linker() const { return *m_linker; }
    AutoMatcher &matcher() const { return *m_matcher; }
    ConvertBar &convertBar() const { return *m_convertBar; }
    RecipeTabs &recipeTabs() const { return *m_tabs; }
    TensorInspector &inspector() const { return *m_inspector; }
    CompareView &compareView() const { return *m_compare; }
    VerifyView &verifyView() const { return *m_verify; }

    /// As a group at the end. A shortcut works only while its action is in a menu of the current tab.
    void addToMenu(Menu which, const QList<QAction *> &actions);
    /// The trees' menu shows those that are enabled.
    void addToContextMenu(const QList<QAction *> &actions);
    /// With its text, after Auto-match. It is also hidden while the action is not visible.
    void addToToolBar(QAction *action, Shown shown = Shown::Always);
    /// Beside Map and Compare, with the recipe panel at its right. Returns the action that shows it.
    QAction *addPage(const QString &text, const QString &icon, QWidget *page);
    /// These three are on the Map page. They take the widget, which shows and hides itself.
    void addAboveTrees(QWidget *bar);
    void addBelowTrees(QWidget *bar);
    /// At the left of the inspector, in a splitter.
    void addBesideInspector(QWidget *pane);
    void addRecipeTab(const QString &title, QWidget *page);
    /// The last one added is asked first.
    void addDropHandler(DropHandler handler);
    /// While `reason` gives a sentence, it is shown in place of closing the tab.
    void addCloseGuard(std::function<QString()> reason);

    /// What speaks against a plan without problems, in a few words; the tool bar shows it for "Ready".
    void setObjection(const QString &brief);
    void showMap();
    void showProblems();

    const std::array<QMenu *, 5> &menus() const { return m_menus; }
    /// The names of the open files; empty when there is none.
    QString title() const;
    void dropFiles(const QStringList &paths, const QPoint &globalPosition);
    /// Whether closing would lose nothing.
    bool mayClose() const;
    /// Asks about all that would be lost, and runs `close` unless the user backs out.
    void askToClose(const std::function<void()> &close);
    void restoreLayout(const QSize &windowSize);
    void saveLayout() const;

protected:
    void resizeEvent(QResizeEvent *event) override;

private:
    void addTool(QToolButton *button, Shown shown);
    void buildViews();
    void buildCommands();
    void connectSaving();
    void buildToolBar(const QList<QAction *> &history, QAction *convert);
    QAction *makePageAction(const QString &text, const QString &icon, QWidget *page);
    QAction *makePanelSwitch(const QString &text, const QKeySequence &shortcut, QWidget *panel);
    QMenu &menu(Menu which) const { return *m_menus[static_cast<std::size_t>(which)]; }
    void showPage();
    void makeRoomForCompare();
    void focusTree();
    void showContextMenu(const QPoint &position);
    QString reasonToStay() const;

    MainWindow &m_host;
    Document &m_document;
    Notices *m_notices;
    std::unique_ptr<FileCommands> m_files;
    std::unique_ptr<Saving> m_saving;
    std::unique_ptr<Recovery> m_recovery;
    MapView *m_map;
    AutoMatcher *m_matcher;
    ConvertBar *m_convertBar;
    RecipeTabs *m_tabs;
    VerifyView *m_verify;
    TensorInspector *m_inspector;
    CompareView *m_compare;
    KeyDrag *m_drag;
    Linker *m_linker;
    KeyEditor *m_editor;

    std::array<QMenu *, 5> m_menus{};
    QList<QList<QAction *>> m_contextGroups;
    QToolBar *m_toolBar;
    QList<QToolButton *> m_editButtons;
    PlanSummary *m_summary = nullptr;
    /// What further pages and tools are put in front of.
    QAction *m_endOfPageItems = nullptr;
    QAction *m_endOfPageButtons = nullptr;
    QAction *m_endOfTools = nullptr;
    QActionGroup *m_pageActions;
    QAction *m_showMap = nullptr;
    QAction *m_showVerify = nullptr;
    QWidget *m_chosenPage = nullptr;
    /// Whether Compare wants the room of the recipe panel, and whether that was hidden for it.
    bool m_needsRoom = false;
    bool m_hasGivenWay = false;
    /// The welcome page, `m_columns` with `m_pages` in it, and the Verify view.
    QStackedWidget *m_screens;
    QStackedWidget *m_pages;
    QSplitter *m_columns;
    QSplitter *m_rows;
    QSplitter *m_lowerPanes;
    QBoxLayout *m_aroundTrees = nullptr;
    std::vector<DropHandler> m_dropHandlers;
    std::vector<std::function<QString()>> m_closeGuards;
};

} // namespace tensorgraft
