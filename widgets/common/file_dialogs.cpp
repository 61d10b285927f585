#include "widgets/common/file_dialogs.h"

#include "core/jobs/convert.h"
#include "core/jobs/overview.h"
#include "core/storage/hub_name.h"
#include "widgets/common/plain_text.h"
#include "widgets/jobs/job_runner.h"

#include <QApplication>
#include <QFileDialog>
#include <QImageReader>
#include <QInputDialog>
#include <QLineEdit>
#include <QScreen>
#include <QSettings>
#include <QTreeView>

namespace tensorgraft {
namespace {

const char *const lastFolderKey = "lastFolder";
const char *const recipeFilter = "Recipes (*.yaml *.yml);;All files (*)";

/// Qt's own dialog selects rows as a path is typed, may fail to let go of them while it still reads their
/// folder, and prefers them to the text.
class FileDialog : public QFileDialog {
public:
    using QFileDialog::QFileDialog;

protected:
    void accept() override
    {
        preferTypedPath();
        QFileDialog::accept();
    }

    void preferTypedPath()
    {
        const auto *name = findChild<QLineEdit *>("fileNameEdit");
        if (name && name->isModified() &&
            selectedFiles() != QStringList(directory().absoluteFilePath(name->text())))
            findChild<QTreeView *>("treeView")->clearSelection();
    }
};

/// Asked for a file, it also takes a model's folder, where another would only go into it.
class CheckpointDialog : public FileDialog {
public:
    using FileDialog::FileDialog;

protected:
    void accept() override
    {
        preferTypedPath();
        const QString path = selectedFiles().value(0);
        if (fileMode() == Directory || !QFileInfo(path).isDir()) {
            FileDialog::accept();
            return;
        }
        m_runner.start(
            [path](const Context &context) { return jobs::isModelFolder(path.toStdString(), context); },
            [this, path](const Outcome<bool> &outcome) {
                if (!outcome.value.value_or(false)) {
                    FileDialog::accept();
                    return;
                }
                // The completer's list may have opened meanwhile, and would keep the focus from the window.
                if (QWidget *popup = QApplication::activePopupWidget())
                    popup->close();
                emit fileSelected(QDir::cleanPath(path));
                done(Accepted);
            });
    }

private:
    JobRunner m_runner;
};

template <typename Dialog = FileDialog>
QFileDialog *makeDialog(QWidget *parent, const QString &title, const QString &filter,
                        const PathChosen &chosen)
{
    auto *dialog = new Dialog(parent, title, QSettings().value(lastFolderKey).toString(), filter);
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    // A link's name matters: the files of a Hugging Face snapshot lead to nameless blobs.
    dialog->setOption(QFileDialog::DontResolveSymlinks);
    // As Qt lays its own dialog out, it cuts sizes and dates short.
    dialog->resize(QSize(860, 520).boundedTo(parent->screen()->availableSize()));
    for (QTreeView *files : dialog->template findChildren<QTreeView *>()) {
        int column = 0;
        for (const int letters : {44, 13, 16, 26})
            files->setColumnWidth(column++, letters * files->fontMetrics().averageCharWidth());
    }
    QObject::connect(dialog, &QFileDialog::fileSelected, parent, [chosen](const QString &path) {
        QSettings().setValue(lastFolderKey, QFileInfo(path).path());
        chosen(path);
    });
    return dialog;
}

} // namespace

void chooseCheckpoint(QWidget *parent, const QString &title, bool folder, const PathChosen &chosen)
{
    // Formats are told by content, so no file is hidden.
    QFileDialog *dialog = makeDialog<CheckpointDialog>(parent, title, {}, chosen);
    dialog->setFileMode(folder ? QFileDialog::Directory : QFileDialog::ExistingFile);
    dialog->open();
}

void chooseOnHub(QWidget *parent, const QString &title, const PathChosen &chosen)
{
    auto *dialog = new QInputDialog(parent);
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    dialog->setWindowTitle(title);
    dialog->setLabelText(
        QInputDialog::tr("A model on the Hugging Face Hub, as hf://ORG/NAME[@REVISION][/PATH]:"));
    QObject::connect(dialog, &QInputDialog::textValueSelected, parent, [chosen](const QString &typed) {
        if (const QString name = typed.trimmed(); !name.isEmpty())
            chosen(isHubPath(name.toStdString()) ? name : "hf://" + name);
    });
    dialog->open();
}

void chooseImages(QWidget *parent, const PathChosen &chosen)
{
    const QString patterns = "*." + QImageReader::supportedImageFormats().join(" *.");
    QFileDialog *dialog = makeDialog(parent, QFileDialog::tr("Add Images"),
                                     QFileDialog::tr("Images (%1)").arg(patterns), [](const QString &) {});
    dialog->setFileMode(QFileDialog::ExistingFiles);
    QObject::connect(dialog, &QFileDialog::filesSelected, parent, [chosen](const QStringList &paths) {
        for (const QString &path : paths)
            chosen(path);
    });
    dialog->open();
}

void chooseRecipe(QWidget *parent, const PathChosen &chosen)
{
    QFileDialog *dialog = makeDialog(parent, QFileDialog::tr("Open Recipe"), recipeFilter, chosen);
    dialog->setFileMode(QFileDialog::ExistingFile);
    dialog->open();
}

void chooseRecipeToSave(QWidget *parent, const QString &suggested, const PathChosen &chosen)
{
    QFileDialog *dialog = makeDialog(parent, QFileDialog::tr("Save Recipe"), recipeFilter, chosen);
    dialog->setAcceptMode(QFileDialog::AcceptSave);
    dialog->setDefaultSuffix("yaml");
    dialog->selectFile(suggested);
    dialog->open();
}

void chooseOutput(QWidget *parent, const QString &title, const QString &suggested, bool confirmsReplacing,
                  const PathChosen &chosen)
{
    QStringList patterns;
    for (const std::string_view extension : jobs::outputExtensions())
        patterns << '*' + displayText(extension);
    QFileDialog *dialog =
        makeDialog(parent, title, QFileDialog::tr("Checkpoints (%1)").arg(patterns.join(' ')), chosen);
    dialog->setAcceptMode(QFileDialog::AcceptSave);
    dialog->setDefaultSuffix(QFileInfo(suggested).suffix());
    dialog->setOption(QFileDialog::DontConfirmOverwrite, !confirmsReplacing);
    dialog->selectFile(suggested);
    dialog->open();
}

QString withHomeExpanded(QString path)
{
    return path.startsWith("~/") ? path.replace(0, 1, QDir::homePath()) : path;
}

bool isRecipePath(const QString &path)
{
    return path.endsWith(".yaml", Qt::CaseInsensitive) || path.endsWith(".yml", Qt::CaseInsensitive);
}

} // namespace tensorgraft
