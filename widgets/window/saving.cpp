#include "widgets/window/saving.h"

#include "core/edit/setting_edits.h"
#include "widgets/common/actions.h"
#include "widgets/common/file_dialogs.h"
#include "widgets/document/document.h"
#include "widgets/window/recent_files.h"

#include <QMessageBox>
#include <QPushButton>

namespace tensorgraft {

Saving::Saving(Document &document, Notices &notices, QWidget &window)
    : m_document(document), m_window(window), m_saver(document, notices, window),
      m_save(makeAction(
          this, tr("&Save"), QKeySequence::Save, [this] { isOneFile() ? m_saver.save() : saveRecipe(false); },
          "save")),
      m_saveRecipe(makeAction(this, tr("&Save Recipe"), {}, [this] { saveRecipe(false); })),
      m_export(makeAction(this, tr("&Export Recipe As…"), Qt::CTRL | Qt::Key_E, [this] { saveRecipe(true); }))
{
    const auto follow = [this] {
        m_save->setText(isOneFile() ? tr("&Save") : tr("&Save Recipe"));
        m_save->setToolTip(isOneFile() ? tr("Save the edits into this checkpoint (Ctrl+S)")
                                       : tr("Save the recipe (Ctrl+S)"));
        emit changed();
    };
    connect(&document, &Document::mappingChanged, this, follow);
    connect(&document, &Document::pathsChanged, this, follow);
    connect(&document, &Document::opening, this, [this] { m_writtenText.reset(); });
    connect(&document.undoStack(), &QUndoStack::cleanChanged, this, &Saving::changed);
    follow();
}

bool Saving::isOneFile() const
{
    return m_document.mapping() && m_document.mapping()->isOneFile();
}

void Saving::noteWritten(const std::string &recipeText)
{
    m_writtenText = recipeText;
    emit changed();
}

bool Saving::hasEdits() const
{
    if (!isOneFile())
        return false;
    const Recipe &planned = m_document.mapping()->request.recipe;
    return planned.text != m_document.text() || holdsEdits(planned);
}

bool Saving::hasUnsavedEdits() const
{
    // A recipe that was only opened is nobody's work, and can be opened again.
    return (m_document.isModified() || m_document.undoStack().index() > 0) &&
           m_document.text() != m_writtenText && hasEdits();
}

bool Saving::hasUnsavedRecipe() const
{
    return m_document.isModified() && (!isOneFile() || !m_document.recipePath().isEmpty());
}

QString Saving::describeUnsaved() const
{
    const QString source = nameOfFile(m_document.path(Side::Source));
    const QString target = nameOfFile(m_document.path(Side::Target));
    const QString recipe = nameOfFile(m_document.recipePath());
    QStringList sentences;
    if (hasUnsavedEdits()) {
        sentences << tr("The edits to %1 are not saved.").arg(source);
        if (!hasUnsavedRecipe() && !recipe.isEmpty())
            sentences << tr("They are only in the recipe %1.").arg(recipe);
    } else if (m_document.text() == m_writtenText) {
        sentences << tr("The output is written.");
    }
    if (hasUnsavedRecipe())
        sentences << (!recipe.isEmpty() ? tr("The changes to the recipe %1 are not saved.").arg(recipe)
                      : !target.isEmpty() && !source.isEmpty()
                          ? tr("The recipe that maps %1 onto %2 is not saved.").arg(source, target)
                          : tr("The recipe is not saved."));
    return sentences.join(' ');
}

void Saving::whenWorkMayBeLost(const std::function<void()> &action)
{
    if (m_document.isEditing()) {
        m_document.whenIdle(*this, [this, action] { whenWorkMayBeLost(action); });
        return;
    }
    if (!hasUnsavedWork()) {
        action();
        return;
    }
    const bool isEdited = hasUnsavedEdits();
    auto *question =
        new QMessageBox(QMessageBox::NoIcon, isEdited ? tr("Unsaved Edits") : tr("Unsaved Recipe"),
                        describeUnsaved(), QMessageBox::Cancel, &m_window);
    question->setAttribute(Qt::WA_DeleteOnClose);
    question->setTextFormat(Qt::PlainText);
    QPushButton *edits =
        isEdited ? question->addButton(tr("&Save Checkpoint…"), QMessageBox::AcceptRole) : nullptr;
    QPushButton *recipe =
        hasUnsavedRecipe() ? question->addButton(tr("Save &Recipe"), QMessageBox::AcceptRole) : nullptr;
    const QPushButton *discard = question->addButton(tr("&Discard"), QMessageBox::DestructiveRole);
    // Saving the checkpoint blanks the recipe, so a recipe that has a file comes first.
    question->setDefaultButton(recipe ? recipe : edits);
    connect(question, &QDialog::finished, this, [this, question, edits, recipe, discard, action] {
        const QAbstractButton *answer = question->clickedButton();
        if (answer == discard)
            action();
        else if (answer && answer == edits)
            m_saver.save(action);
        else if (answer && answer == recipe)
            saveRecipe(false, [this, action] { whenWorkMayBeLost(action); });
    });
    question->open();
}

void Saving::saveRecipe(bool asksForPath, const std::function<void()> &then)
{
    const auto save = [this, then](const QString &path) {
        m_document.saveRecipe(path, [this, then](const QString &error) {
            if (!error.isEmpty())
                emit m_document.failed(error);
            else if (then)
                then();
        });
    };
    const QString path = m_document.recipePath();
    if (asksForPath || path.isEmpty())
        chooseRecipeToSave(&m_window, path.isEmpty() ? "recipe.yaml" : path, save);
    else
        save(path);
}

} // namespace tensorgraft
