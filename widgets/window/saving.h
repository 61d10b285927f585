#pragma once

#include "widgets/edit/checkpoint_saver.h"

#include <QAction>

namespace tensorgraft {

/// What Save means for a document, and what of it is not saved. For a file by itself the work is the edited
/// checkpoint, and the recipe an export; for any other document it is the recipe.
class Saving : public QObject {
    Q_OBJECT

public:
    Saving(Document &document, Notices &notices, QWidget &window);

    QAction *saveAction() const { return m_save; }
    QAction *saveRecipeAction() const { return m_saveRecipe; }
    QAction *exportAction() const { return m_export; }
    CheckpointSaver &saver() { return m_saver; }

    /// An output has been written with the recipe of that text.
    void noteWritten(const std::string &recipeText);
    /// Whether it is a file by itself, which its recipe changes.
    bool hasEdits() const;
    bool hasUnsavedWork() const { return hasUnsavedEdits() || hasUnsavedRecipe(); }
    /// Asks first if there is any, and runs `action` unless the user backs out.
    void whenWorkMayBeLost(const std::function<void()> &action);

signals:
    /// Whether there is unsaved work may have changed.
    void changed();

private:
    bool isOneFile() const;
    bool hasUnsavedEdits() const;
    bool hasUnsavedRecipe() const;
    QString describeUnsaved() const;
    void saveRecipe(bool asksForPath, const std::function<void()> &then = {});

    Document &m_document;
    QWidget &m_window;
    CheckpointSaver m_saver;
    QAction *m_save;
    QAction *m_saveRecipe;
    QAction *m_export;
    std::optional<std::string> m_writtenText;
};

} // namespace tensorgraft
