#pragma once

#include "widgets/jobs/input_holder.h"

#include <QMainWindow>

class QTabWidget;

namespace tensorgraft {

class DeviceStatus;
class Document;
class MapView;
class Notices;
class Workspace;

/// A tab for each document, and the commands that concern them all.
class MainWindow : public QMainWindow, public InputHolder {
public:
    MainWindow();
    /// With `document`, which must outlive it, in the first tab.
    explicit MainWindow(Document &document);
    ~MainWindow() override;

    /// The current tab. There always is one.
    Workspace &workspace() const;
    QList<Workspace *> workspaces() const;
    MapView &map() const;
    /// Blank, and current.
    Workspace &addTab();
    /// Without asking, and without waiting for its jobs.
    void removeTab(Workspace &closed);
    /// Of all tabs.
    jobs::InputFiles inputFiles() const override;

protected:
    bool eventFilter(QObject *watched, QEvent *event) override;
    void showEvent(QShowEvent *event) override;
    void closeEvent(QCloseEvent *event) override;
    void dragEnterEvent(QDragEnterEvent *event) override;
    void dropEvent(QDropEvent *event) override;

private:
    void build();
    Workspace &addTabFor(Document &document);
    void closeTab(Workspace &closed);
    void release(Workspace &closed);
    void showCurrentTab();
    void showTitles();
    QAction *makeThemeMenu();

    QTabWidget *m_tabs = nullptr;
    /// For what concerns no one tab.
    Notices *m_notices = nullptr;
    DeviceStatus *m_status = nullptr;
    QList<QAction *> m_fileActions;
    QAction *m_theme = nullptr;
    QMenu *m_help = nullptr;
    /// The tabs whose work the user has given up, in the attempt to quit that is under way.
    QList<const Workspace *> m_givenUp;
    bool m_takesDrag = false;
};

} // namespace tensorgraft
