#pragma once

#include "widgets/document/mapped_plan.h"
#include "widgets/jobs/job_runner.h"
#include "widgets/window/disk_watch.h"
#include "widgets/window/recovery.h"

#include <QAction>

class QMenu;

namespace tensorgraft {

/// Opening and saving, with their dialogs, their progress and their errors.
class FileCommands : public QObject {
public:
    FileCommands(Document &document, Notices &notices, QWidget &window);

    QAction *openAction(Side side) const { return side == Side::Source ? m_openSource : m_openTarget; }
    QAction *openFolderAction() const { return m_openSourceFolder; }
    QAction *demoAction() const { return m_demo; }
    QAction *saveRecipeAction() const { return m_saveRecipe; }
    QList<QAction *> fileActions() const { return m_fileActions; }
    QList<QAction *> recipeActions() const { return m_recipeActions; }

    /// A recipe goes by its extension. Of two checkpoints the first is the source; one alone opens on `side`.
    void openPaths(const QStringList &paths, Side side);
    /// Asks first if the recipe has unsaved changes, and runs `action` unless the user backs out.
    void whenRecipeMayBeLost(const std::function<void()> &action);
    void closeInOrder() { m_recovery.discardCopy(); }

private:
    void makeActions();
    void reportProgress();
    void offerReloads();
    void saveRecipe(bool asksForPath, const std::function<void()> &then = {});
    void openRecipe(const QString &fileOrName);
    void openDemo();
    void fillRecent(QMenu &menu);
    void fillBuiltIns(QMenu &menu);

    Document &m_document;
    Notices &m_notices;
    QWidget &m_window;
    QAction *m_openSource = nullptr;
    QAction *m_openTarget = nullptr;
    QAction *m_openSourceFolder = nullptr;
    QAction *m_demo = nullptr;
    QAction *m_saveRecipe = nullptr;
    QList<QAction *> m_fileActions;
    QList<QAction *> m_recipeActions;
    Recovery m_recovery;
    DiskWatch m_watch;
    JobRunner m_lister;
};

} // namespace tensorgraft
