#include "widgets/window/file_commands.h"

#include "core/base/installation.h"
#include "core/base/text.h"
#include "widgets/common/actions.h"
#include "widgets/common/file_dialogs.h"
#include "widgets/common/message_bar.h"
#include "widgets/common/plain_text.h"
#include "widgets/document/document.h"
#include "widgets/window/recent_files.h"

#include <QMenu>
#include <QMessageBox>

namespace tensorgraft {
namespace {

using Tone = Message::Tone;

const char *const errorTopic = "Error";
const char *const openingTopic = "Opening";
const char *const warningsTopic = "File warnings";
const char *const reloadTopic = "Changed file";
const char *const reloadRecipeTopic = "Changed recipe";
/// Quicker opening is not worth a message that would only flicker.
constexpr int patienceMs = 400;

} // namespace

FileCommands::FileCommands(Document &document, Notices &notices, QWidget &window)
    : m_document(document), m_notices(notices), m_window(window),
      m_recovery(document, notices, [this](const auto &action) { whenRecipeMayBeLost(action); }),
      m_watch(document)
{
    makeActions();
    reportProgress();
    offerReloads();
    connect(&document, &Document::opened, this, &noteRecentFile);
    connect(&document, &Document::failed, this, [this](const QString &message) {
        m_notices.post(errorTopic, {Tone::Error, asSentence(tr("Not done"), message)});
    });
    connect(&document.undoStack(), &QUndoStack::indexChanged, this, [this](int index) {
        if (index > 0)
            m_notices.dismiss(errorTopic);
    });
}

void FileCommands::makeActions()
{
    const auto opener = [this](Side side, bool folder) {
        return [this, side, folder] {
            chooseCheckpoint(&m_window, side == Side::Source ? tr("Open Source") : tr("Open Target"), folder,
                             [this, side](const QString &path) { openPaths({path}, side); });
        };
    };
    const auto hubOpener = [this](Side side) {
        return [this, side] {
            chooseOnHub(&m_window, side == Side::Source ? tr("Open Source") : tr("Open Target"),
                        [this, side](const QString &name) { openPaths({name}, side); });
        };
    };
    m_openSource =
        makeAction(this, tr("&Open Source…"), QKeySequence::Open, opener(Side::Source, false), "open");
    m_openTarget =
        makeAction(this, tr("Open &Target…"), Qt::CTRL | Qt::Key_T, opener(Side::Target, false), "open");
    m_openSourceFolder = makeAction(this, tr("Open Source &Folder…"), {}, opener(Side::Source, true));
    m_demo = makeAction(this, tr("Open the &Demo Pair"), {}, [this] { openDemo(); });
    QAction *closeTarget = makeAction(this, tr("C&lose Target"), {}, [this] { m_document.closeTarget(); });
    closeTarget->setEnabled(false);
    connect(&m_document, &Document::pathsChanged, this,
            [this, closeTarget] { closeTarget->setEnabled(!m_document.path(Side::Target).isEmpty()); });
    auto *recent = new QMenu(tr("Open &Recent"), &m_window);
    connect(recent, &QMenu::aboutToShow, this, [this, recent] { fillRecent(*recent); });
    m_fileActions = {m_openSource,
                     m_openSourceFolder,
                     makeAction(this, tr("Open Source from the &Hub…"), {}, hubOpener(Side::Source)),
                     m_openTarget,
                     makeAction(this, tr("Open Tar&get Folder…"), {}, opener(Side::Target, true)),
                     makeAction(this, tr("Open Target from the H&ub…"), {}, hubOpener(Side::Target)),
                     recent->menuAction(),
                     m_demo,
                     closeTarget};

    auto *builtIns = new QMenu(tr("&Built-in Recipes"), &m_window);
    fillBuiltIns(*builtIns);
    m_saveRecipe =
        makeAction(this, tr("&Save Recipe"), QKeySequence::Save, [this] { saveRecipe(false); }, "save");
    m_recipeActions = {
        makeAction(this, tr("&New Recipe"), QKeySequence::New,
                   [this] { whenRecipeMayBeLost([this] { m_document.newRecipe(); }); }),
        makeAction(this, tr("&Open Recipe…"), Qt::CTRL | Qt::Key_R,
                   [this] { chooseRecipe(&m_window, [this](const QString &path) { openRecipe(path); }); }),
        builtIns->menuAction(), m_saveRecipe,
        makeAction(this, tr("&Export Recipe As…"), Qt::CTRL | Qt::Key_E, [this] { saveRecipe(true); })};
}

void FileCommands::reportProgress()
{
    auto *patience = new QTimer(this);
    patience->setSingleShot(true);
    patience->setInterval(patienceMs);
    const auto name = std::make_shared<QString>();
    const auto show = [this, name](const QString &progress) {
        m_notices.post(openingTopic,
                       {Tone::Plain,
                        tr("Opening %1… %2").arg(*name, progress),
                        {{tr("Cancel"), [this] { m_document.cancel(); }}}},
                       false);
    };
    connect(&m_document, &Document::opening, this, [this, patience, name](const QString &path) {
        *name = shortPath(path);
        patience->start();
        m_notices.dismiss(reloadTopic);
    });
    connect(patience, &QTimer::timeout, this, [show] { show({}); });
    connect(&m_document, &Document::progressed, this, [show, patience](qint64 done, qint64 total) {
        if (!patience->isActive() && total > 0)
            show(QString::number(100 * done / total) + '%');
    });
    connect(&m_document, &Document::busyChanged, this, [this, patience, name](bool busy) {
        if (busy || std::exchange(*name, {}).isEmpty())
            return;
        patience->stop();
        m_notices.dismiss(openingTopic);
        m_notices.dismiss(warningsTopic);
        std::vector<std::string> warnings;
        for (const CheckpointPtr &file :
             m_document.mapping() ? m_document.mapping()->plan.inputs : std::vector<CheckpointPtr>()) {
            for (const Finding &finding : file->contents().findings) {
                if (finding.diagnostic.kind != "commit")
                    warnings.push_back(finding.diagnostic.message);
            }
        }
        if (!warnings.empty())
            m_notices.post(warningsTopic,
                           {Tone::Warning, asSentence(tr("Noticed while opening"),
                                                      QString::fromStdString(listSome(warnings, 2)))});
    });
}

void FileCommands::offerReloads()
{
    const auto reloadCheckpoints = [this] {
        for (const Side side : {Side::Source, Side::Target}) {
            if (!m_document.path(side).isEmpty())
                m_document.open(side, m_document.path(side));
        }
    };
    const auto changed = [](const QString &path) {
        return tr("%1 has changed on disk.").arg(shortPath(path));
    };
    connect(&m_watch, &DiskWatch::checkpointChanged, this,
            [this, changed, reloadCheckpoints](const QString &path) {
                m_notices.post(reloadTopic,
                               {Tone::Warning, changed(path), {{tr("Reload"), reloadCheckpoints}}});
            });
    connect(&m_watch, &DiskWatch::recipeChanged, this, [this, changed](const QString &path) {
        m_notices.post(reloadRecipeTopic,
                       {Tone::Warning, changed(path), {{tr("Reload"), [this, path] { openRecipe(path); }}}});
    });
}

void FileCommands::openPaths(const QStringList &paths, Side side)
{
    m_notices.dismiss(errorTopic);
    QStringList checkpoints = paths;
    checkpoints.removeIf(isRecipePath);
    if (checkpoints.size() > 2) {
        m_notices.post(
            errorTopic,
            {Tone::Error, tr("Open a source and a target at most. For a model in shards, open its folder.")});
        return;
    }
    if (checkpoints.size() == 2)
        m_document.open(Side::Source, checkpoints.front());
    if (!checkpoints.isEmpty())
        m_document.open(checkpoints.size() == 2 ? Side::Target : side, checkpoints.back());
    if (const auto recipe = std::ranges::find_if(paths, isRecipePath); recipe != paths.end())
        openRecipe(*recipe);
}

void FileCommands::openRecipe(const QString &fileOrName)
{
    whenRecipeMayBeLost([this, fileOrName] { m_document.openRecipe(fileOrName); });
}

void FileCommands::openDemo()
{
    whenRecipeMayBeLost([this] {
        const auto demo = [](const char *name) {
            return QString::fromStdString(resourcePath(std::string("demo/") + name));
        };
        openPaths({demo("original.pt2"), demo("rewrite.pt2")}, Side::Source);
        m_document.openRecipe(demo("port.yaml"), true);
    });
}

void FileCommands::saveRecipe(bool asksForPath, const std::function<void()> &then)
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

void FileCommands::whenRecipeMayBeLost(const std::function<void()> &action)
{
    if (!m_document.isModified()) {
        action();
        return;
    }
    auto *question = new QMessageBox(
        QMessageBox::NoIcon, tr("Unsaved Recipe"), tr("The recipe has changes that are not saved."),
        QMessageBox::Save | QMessageBox::Discard | QMessageBox::Cancel, &m_window);
    question->setAttribute(Qt::WA_DeleteOnClose);
    question->setDefaultButton(QMessageBox::Save);
    connect(question, &QDialog::finished, this, [this, action](int answer) {
        if (answer == QMessageBox::Save)
            saveRecipe(false, action);
        else if (answer == QMessageBox::Discard)
            action();
    });
    question->open();
}

void FileCommands::fillRecent(QMenu &menu)
{
    menu.clear();
    const QStringList paths = recentFiles();
    for (const auto &[title, side] :
         {std::pair(tr("As Source or Recipe"), Side::Source), std::pair(tr("As Target"), Side::Target)}) {
        menu.addAction(title)->setEnabled(false);
        for (const QString &path : paths) {
            if (side == Side::Source || !isRecipePath(path))
                menu.addAction(makeAction(&menu, withoutMnemonics(shortPath(path)), {},
                                          [this, path, side = side] { openPaths({path}, side); }));
        }
        menu.addSeparator();
    }
}

void FileCommands::fillBuiltIns(QMenu &menu)
{
    using Descriptions = std::vector<std::pair<std::string, std::string>>;
    menu.setToolTipsVisible(true);
    m_lister.start(
        [](const Context &) {
            Descriptions descriptions;
            for (const std::string &name : builtInRecipeNames())
                descriptions.emplace_back(name, loadRecipe(name).description);
            return descriptions;
        },
        [this, &menu](const Outcome<Descriptions> &outcome) {
            for (const auto &[name, description] : outcome.value.value_or(Descriptions())) {
                QAction *action =
                    makeAction(this, displayText(name), {},
                               [this, chosen = QString::fromStdString(name)] { openRecipe(chosen); });
                action->setToolTip(plainToolTip(QString::fromStdString(description).trimmed()));
                menu.addAction(action);
            }
            menu.menuAction()->setEnabled(!menu.isEmpty());
        });
}

} // namespace tensorgraft
