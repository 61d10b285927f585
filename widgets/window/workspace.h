#pragma once

#include "widgets/document/mapped_plan.h"
#include "widgets/window/menus.h"
#include "widgets/window/pages.h"
#include "widgets/window/tool_bar.h"

#include <QMap>
#include <QWidget>

#include <array>
#include <functional>
#include <memory>
#include <optional>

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
class RecipeTabs;
class Recovery;
class Saving;
class TensorInspector;
class VerifyView;

/// One tab of the window: all views, menus and running jobs of one document, which must outlive it.
class Workspace : public QWidget {
public:
    using Menu = Menus::Menu;
    using Shown = ToolBar::Shown;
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

    void addToMenu(Menu which, const QList<QAction *> &actions) { m_menus.add(which, actions); }
    void addToToolBar(QAction *action, Shown shown = Shown::Always) { m_toolBar->addTool(action, shown); }
    /// Beside Map and Compare. Returns the action that shows it.
    QAction *addPage(const QString &text, const QString &icon, QWidget *page);
    void addAboveTrees(QWidget *bar) { m_pages->addAboveTrees(bar); }
    void addBesideInspector(QWidget *pane) { m_pages->addBesideInspector(pane); }
    void addRecipeTab(const QString &title, QWidget *page);
    /// The last one added is asked first.
    void addDropHandler(DropHandler handler);

    /// What speaks against a plan without problems, in a few words; the tool bar shows it for "Ready", and
    /// Convert with its consequence. Empty withdraws that of `from`.
    void setObjection(const QObject &from, const QString &brief, const QString &consequence);
    void showMap();
    void showProblems();

    const std::array<QMenu *, 5> &menus() const { return m_menus.all(); }
    /// The names of the open files; empty when there is none.
    QString title() const;
    void dropFiles(const QStringList &paths, const QPoint &globalPosition);
    /// Whether closing would lose nothing.
    bool mayClose() const;
    /// Asks about all that would be lost, and runs `close` unless the user backs out.
    void askToClose(const std::function<void()> &close);
    void restoreLayout(const QSize &windowSize) { m_pages->restoreLayout(windowSize); }
    void saveLayout() const { m_pages->saveLayout(); }

private:
    void buildViews();
    void buildCommands();
    void connectSaving();
    bool isWriting() const;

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
    Pages *m_pages;
    Menus m_menus;
    ToolBar *m_toolBar = nullptr;
    std::vector<DropHandler> m_dropHandlers;
    QMap<const QObject *, std::pair<QString, QString>> m_objections;
};

} // namespace tensorgraft
