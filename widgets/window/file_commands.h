#pragma once

#include "widgets/document/mapped_plan.h"
#include "widgets/jobs/job_runner.h"
#include "widgets/window/disk_watch.h"

#include <QAction>
#include <QPointer>

class QMenu;

namespace tensorgraft {

class Notices;
class Workspace;

/// Opening, with its dialogs, its progress and its errors. A file never inherits the edits of another: where
/// this tab is taken, it opens in a new one.
class FileCommands : public QObject {
public:
    explicit FileCommands(Workspace &workspace);

    QAction *openAction(Side side) const { return side == Side::Source ? m_openSource : m_openTarget; }
    QAction *openFolderAction() const { return m_openSourceFolder; }
    QAction *demoAction() const { return m_demo; }
    QList<QAction *> fileActions() const { return m_fileActions; }
    QList<QAction *> recipeActions() const { return m_recipeActions; }
    QList<QAction *> replayActions() const { return m_replayActions; }

    /// A recipe goes by its extension. Of two checkpoints the first is the source; one alone opens on `side`.
    void openPaths(const QStringList &paths, Side side);
    /// Whether the tab holds nothing, and waits for nothing.
    bool isUnused() const;

private:
    using Opening = std::function<void(FileCommands &)>;

    void makeActions();
    void makeRecipeActions();
    void reportProgress();
    void reportFailure(const QString &message, const QString &path, Side side);
    void offerReloads();
    void open(Side side, const QString &path, const QString &variant = {});
    void openHere(Side side, const QString &path, const QString &variant = {});
    /// The tab goes again if its source cannot be opened.
    void openInNewTab(const Opening &opening);
    /// Opens the files of `other` here, but for the one on `side`.
    void openLike(const Document &other, Side side, const QString &path, const QString &variant = {});
    void replay(Side side, const QString &path);
    void openRecipe(const QString &fileOrName);
    void openDemo();
    void fillRecent(QMenu &menu);
    void fillBuiltIns(QMenu &menu);
    void fillVariants(QMenu &menu);
    bool hasSource() const;

    Workspace &m_workspace;
    Document &m_document;
    Notices &m_notices;
    QAction *m_openSource = nullptr;
    QAction *m_openTarget = nullptr;
    QAction *m_openSourceFolder = nullptr;
    QAction *m_demo = nullptr;
    QList<QAction *> m_fileActions;
    QList<QAction *> m_recipeActions;
    QList<QAction *> m_replayActions;
    /// The file that is being opened, until it is open.
    QString m_openingPath;
    bool m_awaitsSource = false;
    /// The tab that this one was opened from, until it has its source.
    QPointer<FileCommands> m_opener;
    DiskWatch m_watch;
    JobRunner m_lister;
    JobRunner m_variantLister;
    JobRunner m_variantFinder;
};

} // namespace tensorgraft
