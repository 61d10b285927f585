#include "widgets/window/file_commands.h"

#include "core/base/installation.h"
#include "core/base/text.h"
#include "core/jobs/overview.h"
#include "widgets/common/actions.h"
#include "widgets/common/file_dialogs.h"
#include "widgets/common/message_bar.h"
#include "widgets/common/plain_text.h"
#include "widgets/document/document.h"
#include "widgets/window/main_window.h"
#include "widgets/window/recent_files.h"
#include "widgets/window/saving.h"
#include "widgets/window/workspace.h"

#include <QMenu>

namespace tensorgraft {
namespace {

using Tone = Message::Tone;
using Variants = std::vector<std::string>;

const char *const errorTopic = "Error";
const char *const openingTopic = "Opening";
const char *const warningsTopic = "File warnings";
const char *const reloadTopic = "Changed file";
const char *const reloadRecipeTopic = "Changed recipe";
/// Quicker opening is not worth a message that would only flicker.
constexpr int patienceMs = 400;

} // namespace

FileCommands::FileCommands(Workspace &workspace)
    : m_workspace(workspace), m_document(workspace.document()), m_notices(workspace.notices()),
      m_watch(m_document)
{
    makeActions();
    makeRecipeActions();
    reportProgress();
    offerReloads();
    connect(&m_document, &Document::opening, this, [this](const QString &path) { m_openingPath = path; });
    connect(&m_document, &Document::opened, this, [this](const QString &path) {
        m_openingPath.clear();
        noteRecentFile(path);
        if (!m_document.path(Side::Source).isEmpty())
            m_opener.clear();
    });
    connect(&m_document, &Document::busyChanged, this,
            [this](bool busy) { m_awaitsSource = m_awaitsSource && busy; });
    connect(&m_document, &Document::failed, this, [this](const QString &message) {
        const QString path = std::exchange(m_openingPath, {});
        if (m_opener && !path.isEmpty()) {
            // Later, since closing cancels the document's tasks, and one of them is telling this.
            const auto close = [this, opener = std::exchange(m_opener, {}), message, path] {
                if (opener)
                    m_workspace.host().removeTab(m_workspace);
                (opener ? opener.data() : this)->reportFailure(message, path, Side::Source);
            };
            QMetaObject::invokeMethod(this, close, Qt::QueuedConnection);
            return;
        }
        reportFailure(message, path, m_document.path(Side::Source).isEmpty() ? Side::Source : Side::Target);
    });
    connect(&m_document.undoStack(), &QUndoStack::indexChanged, this, [this](int index) {
        if (index > 0)
            m_notices.dismiss(errorTopic);
    });
}

void FileCommands::makeActions()
{
    const auto opener = [this](Side side, bool folder) {
        return [this, side, folder] {
            chooseCheckpoint(&m_workspace, side == Side::Source ? tr("Open Source") : tr("Open Target"),
                             folder, [this, side](const QString &path) { openPaths({path}, side); });
        };
    };
    const auto hubOpener = [this](Side side) {
        return [this, side] {
            chooseOnHub(&m_workspace, side == Side::Source ? tr("Open Source") : tr("Open Target"),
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
    auto *recent = new QMenu(tr("Open &Recent"), &m_workspace);
    connect(recent, &QMenu::aboutToShow, this, [this, recent] { fillRecent(*recent); });
    auto *variants = new QMenu(tr("Open V&ariant"), &m_workspace);
    variants->menuAction()->setVisible(false);
    connect(&m_document, &Document::opened, this, [this, variants](const QString &path) {
        if (path == m_document.path(Side::Source))
            fillVariants(*variants);
    });
    m_fileActions = {m_openSource,
                     m_openSourceFolder,
                     makeAction(this, tr("Open Source from the &Hub…"), {}, hubOpener(Side::Source)),
                     m_openTarget,
                     makeAction(this, tr("Open Tar&get Folder…"), {}, opener(Side::Target, true)),
                     makeAction(this, tr("Open Target from the H&ub…"), {}, hubOpener(Side::Target)),
                     recent->menuAction(),
                     variants->menuAction(),
                     m_demo,
                     closeTarget};
}

void FileCommands::makeRecipeActions()
{
    auto *builtIns = new QMenu(tr("&Built-in Recipes"), &m_workspace);
    fillBuiltIns(*builtIns);
    m_recipeActions = {
        makeAction(this, tr("&New Recipe"), QKeySequence::New,
                   [this] { m_workspace.saving().whenWorkMayBeLost([this] { m_document.newRecipe(); }); }),
        makeAction(this, tr("&Open Recipe…"), Qt::CTRL | Qt::Key_R,
                   [this] { chooseRecipe(&m_workspace, [this](const QString &path) { openRecipe(path); }); }),
        builtIns->menuAction()};

    const auto addReplay = [this](const QString &text, Side side, bool folder) {
        QAction *action = makeAction(this, text, {}, [this, text, side, folder] {
            chooseCheckpoint(&m_workspace, QString(text).remove('&').remove("…"), folder,
                             [this, side](const QString &path) { replay(side, path); });
        });
        action->setEnabled(false);
        connect(&m_document, &Document::pathsChanged, action, [this, action, side] {
            action->setEnabled(!m_document.path(Side::Source).isEmpty() && !m_document.path(side).isEmpty());
        });
        m_replayActions << action;
    };
    addReplay(tr("&Replay on Another Source…"), Side::Source, false);
    addReplay(tr("Replay on Another Source &Folder…"), Side::Source, true);
    addReplay(tr("Replay on Another &Target…"), Side::Target, false);
}

void FileCommands::reportFailure(const QString &message, const QString &path, Side side)
{
    const QString text = asSentence(tr("Not done"), message);
    m_notices.post(errorTopic, {Tone::Error, text});
    if (path.isEmpty() || !message.contains("--variant"))
        return;
    m_variantFinder.start(
        [path](const Context &) { return jobs::variantsIn(path.toStdString()); },
        [this, path, side](const Outcome<Variants> &outcome) {
            Message choice{
                Tone::Warning,
                tr("%1 holds only variants of its weights. Which one is to be opened?").arg(shortPath(path))};
            for (const std::string &variant : outcome.value.value_or(Variants()))
                choice.choices.push_back({displayText(variant), [this, side, path, variant] {
                                              open(side, path, QString::fromStdString(variant));
                                          }});
            if (!choice.choices.empty())
                m_notices.post(errorTopic, choice);
        });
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
                m_document.open(side, m_document.path(side), m_document.variant(side));
        }
    };
    const auto changed = [](const QString &path) {
        return tr("%1 has changed on disk.").arg(shortPath(path));
    };
    connect(&m_watch, &DiskWatch::checkpointChanged, this,
            [this, changed, reloadCheckpoints](const QString &path) {
                const auto openAnew = [this] {
                    openInNewTab([this](FileCommands &tab) {
                        tab.openHere(Side::Source, m_document.path(Side::Source),
                                     m_document.variant(Side::Source));
                    });
                };
                // It may hold the edits already, as when another tab has saved them.
                const Message choice{
                    Tone::Warning,
                    tr("The edits here were made for the former version of %1.")
                        .arg(shortPath(m_document.path(Side::Source))),
                    {{tr("Open It Without Them"), openAnew}, {tr("Apply Them to It"), reloadCheckpoints}}};
                const auto reload = [this, choice, reloadCheckpoints] {
                    m_workspace.saving().hasEdits() ? m_notices.post(reloadTopic, choice)
                                                    : reloadCheckpoints();
                };
                m_notices.post(reloadTopic, {Tone::Warning, changed(path), {{tr("Reload"), reload}}});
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
    const auto found = std::ranges::find_if(paths, isRecipePath);
    const QString recipe = found == paths.end() ? QString() : *found;
    if (checkpoints.isEmpty()) {
        if (!recipe.isEmpty())
            openRecipe(recipe);
        return;
    }
    if (checkpoints.size() == 1 && recipe.isEmpty()) {
        open(side, checkpoints.front());
        return;
    }
    const bool hasNewSource = checkpoints.size() == 2 || side == Side::Source;
    const auto opening = [checkpoints, side, recipe](FileCommands &tab) {
        if (checkpoints.size() == 2)
            tab.openHere(Side::Source, checkpoints.front());
        tab.openHere(checkpoints.size() == 2 ? Side::Target : side, checkpoints.back());
        if (!recipe.isEmpty())
            tab.openRecipe(recipe);
    };
    if (hasNewSource && hasSource())
        openInNewTab(opening);
    else
        opening(*this);
}

bool FileCommands::hasSource() const
{
    return m_awaitsSource || !m_document.path(Side::Source).isEmpty();
}

bool FileCommands::isUnused() const
{
    return !hasSource() && m_document.path(Side::Target).isEmpty() && m_document.isBlank() &&
           !m_document.isBusy();
}

void FileCommands::open(Side side, const QString &path, const QString &variant)
{
    // The edits of one file go on as the start of its mapping, but rules for one target are not for another.
    const bool hasRulesForTarget = !m_document.path(Side::Target).isEmpty() && !m_document.isBlank();
    if (!hasSource() || (side == Side::Target && !hasRulesForTarget))
        openHere(side, path, variant);
    else if (side == Side::Source)
        openInNewTab([&](FileCommands &tab) { tab.openHere(side, path, variant); });
    else
        openInNewTab([&](FileCommands &tab) { tab.openLike(m_document, side, path, variant); });
}

void FileCommands::openHere(Side side, const QString &path, const QString &variant)
{
    m_document.open(side, path, variant);
    m_awaitsSource = m_awaitsSource || side == Side::Source;
}

void FileCommands::openInNewTab(const Opening &opening)
{
    FileCommands &tab = m_workspace.host().addTab().files();
    tab.m_opener = this;
    opening(tab);
}

void FileCommands::openLike(const Document &other, Side side, const QString &path, const QString &variant)
{
    for (const Side each : {Side::Source, Side::Target}) {
        if (each == side)
            openHere(each, path, variant);
        else if (!other.path(each).isEmpty())
            openHere(each, other.path(each), other.variant(each));
    }
}

void FileCommands::replay(Side side, const QString &path)
{
    openInNewTab([&](FileCommands &tab) {
        tab.openLike(m_document, side, path);
        // A copy, so that saving it does not replace the recipe of the other tab.
        tab.m_document.recoverRecipe(m_document.text(), {});
        if (const QStringList added = m_document.addedPaths(); !added.isEmpty())
            tab.m_document.restoreSources(added);
    });
}

void FileCommands::openRecipe(const QString &fileOrName)
{
    m_workspace.saving().whenWorkMayBeLost([this, fileOrName] { m_document.openRecipe(fileOrName); });
}

void FileCommands::openDemo()
{
    const auto opening = [](FileCommands &tab) {
        const auto demo = [](const char *name) {
            return QString::fromStdString(resourcePath(std::string("demo/") + name));
        };
        tab.openPaths({demo("original.pt2"), demo("rewrite.pt2")}, Side::Source);
        tab.m_document.openRecipe(demo("port.yaml"), true);
    };
    if (isUnused())
        opening(*this);
    else
        openInNewTab(opening);
}

void FileCommands::fillVariants(QMenu &menu)
{
    const QString path = m_document.path(Side::Source);
    m_variantLister.start([path](const Context &) { return jobs::variantsIn(path.toStdString()); },
                          [this, &menu, path](const Outcome<Variants> &outcome) {
                              menu.clear();
                              for (const std::string &variant : outcome.value.value_or(Variants()))
                                  menu.addAction(makeAction(&menu, withoutMnemonics(displayText(variant)), {},
                                                            [this, path, variant] {
                                                                open(Side::Source, path,
                                                                     QString::fromStdString(variant));
                                                            }));
                              menu.menuAction()->setVisible(!menu.isEmpty());
                          });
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
