#pragma once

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

/// Lays the parts out and wires them to one document, which must outlive it.
class MainWindow : public QMainWindow {
public:
    explicit MainWindow(Document &document);
    ~MainWindow() override;

    MapView &map() const { return *m_map; }

protected:
    void closeEvent(QCloseEvent *event) override;
    void dragEnterEvent(QDragEnterEvent *event) override;
    void dropEvent(QDropEvent *event) override;

private:
    void buildWorkspace();
    void buildCommands();
    void buildToolBar(const QList<QAction *> &history, const QList<QAction *> &pages, QAction *convert);
    QList<QAction *> makePageActions();
    QAction *makeThemeMenu();
    QAction *makePanelSwitch(const QString &text, const QKeySequence &shortcut, QWidget *panel);
    void reportMatching();
    void copyCommandLine();
    void showTitle();

    Document &m_document;
    Notices *m_notices;
    std::unique_ptr<FileCommands> m_files;
    MapView *m_map;
    AutoMatcher *m_matcher;
    ConvertBar *m_convertBar;
    RecipeTabs *m_tabs;
    Linker *m_linker = nullptr;
    KeyEditor *m_editor = nullptr;
    /// What can be done with the selection, apart from linking.
    QList<QAction *> m_editActions;
    QWidget *m_inspector = nullptr;
    QStackedWidget *m_pages;
    QSplitter *m_columns;
    QSplitter *m_rows;
    bool m_mayClose = false;
};

} // namespace tensorgraft
