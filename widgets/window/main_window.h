#pragma once

#include "widgets/jobs/input_holder.h"

#include <QMainWindow>

#include <memory>

class QSplitter;
class QStackedWidget;

namespace tensorgraft {

class AutoMatcher;
class ConvertBar;
class Document;
class FileCommands;
class KeyEditor;
class Linker;
class MapView;
class Notices;
class RecipeTabs;
class VerifyView;

/// Lays the parts out and wires them to one document, which must outlive it.
class MainWindow : public QMainWindow, public InputHolder {
public:
    explicit MainWindow(Document &document);
    ~MainWindow() override;

    MapView &map() const { return *m_map; }
    jobs::InputFiles inputFiles() const override;

protected:
    void closeEvent(QCloseEvent *event) override;
    void dragEnterEvent(QDragEnterEvent *event) override;
    void dropEvent(QDropEvent *event) override;

private:
    void buildWorkspace();
    void buildCommands();
    void buildToolBar(const QList<QAction *> &history, const QList<QAction *> &pages, QAction *convert);
    void makePageActions();
    void showPage();
    void showProblems();
    QAction *makeThemeMenu();
    QAction *makePanelSwitch(const QString &text, const QKeySequence &shortcut, QWidget *panel);
    void showTitle();

    Document &m_document;
    Notices *m_notices;
    std::unique_ptr<FileCommands> m_files;
    MapView *m_map;
    AutoMatcher *m_matcher;
    ConvertBar *m_convertBar;
    RecipeTabs *m_tabs;
    VerifyView *m_verify;
    Linker *m_linker = nullptr;
    KeyEditor *m_editor = nullptr;
    /// What can be done with the selection, apart from linking.
    QList<QAction *> m_editActions;
    QWidget *m_inspector = nullptr;
    /// Map, Compare and Verify.
    QList<QAction *> m_pageActions;
    /// The welcome page, the workspace with `m_pages` in it, and the Verify view.
    QStackedWidget *m_screens;
    QStackedWidget *m_pages;
    QSplitter *m_columns;
    QSplitter *m_rows;
    bool m_mayClose = false;
};

} // namespace tensorgraft
