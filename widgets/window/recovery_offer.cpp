#include "widgets/window/recovery_offer.h"

#include "core/base/text.h"
#include "core/jobs/save.h"
#include "widgets/common/file_dialogs.h"
#include "widgets/common/message_bar.h"
#include "widgets/common/plain_text.h"
#include "widgets/edit/marked_save.h"
#include "widgets/jobs/job_runner.h"
#include "widgets/window/file_commands.h"
#include "widgets/window/main_window.h"
#include "widgets/window/recent_files.h"
#include "widgets/window/recovery.h"
#include "widgets/window/workspace.h"

#include <QFile>
#include <QFileInfo>

#include <deque>

namespace tensorgraft {
namespace {

using Tone = Message::Tone;
using Copies = std::vector<AbandonedCopy>;

const char *const offerTopic = "Recovery";
const char *const outdatedTopic = "Outdated edits";
const char *const keptTopic = "Kept edits";

class RecoveryOffer : public QObject {
public:
    RecoveryOffer(MainWindow &window, Notices &notices)
        : QObject(&window), m_window(window), m_notices(notices)
    {
        m_runner.start(
            [](const Context &) {
                tidyAfterMarkedSaves();
                return findAbandonedCopies();
            },
            [this](const Outcome<Copies> &outcome) {
                Copies copies = outcome.value.value_or(Copies());
                std::ranges::copy_if(copies, std::back_inserter(m_outdated), &AbandonedCopy::isOutdated);
                std::erase_if(copies, std::mem_fn(&AbandonedCopy::isOutdated));
                offer(copies);
                showOutdated();
            });
    }

private:
    static QString nameOf(const AbandonedCopy &copy)
    {
        return copy.sourcePath().isEmpty() ? tr("a recipe") : nameOfFile(copy.sourcePath());
    }

    void offer(const Copies &copies)
    {
        if (copies.empty())
            return;
        const auto recoverAll = [this, copies] {
            for (const AbandonedCopy &copy : copies)
                recover(copy);
        };
        const auto discardAll = [this, copies] {
            for (const AbandonedCopy &copy : copies)
                discard(copy);
        };
        std::vector<std::string> names;
        for (const AbandonedCopy &copy : copies)
            names.push_back(nameOf(copy).toStdString());
        m_notices.post(offerTopic, {Tone::Warning,
                                    tr("Tensorgraft ended before the work on %1 was saved.")
                                        .arg(QString::fromStdString(listSome(names))),
                                    {{tr("Recover"), recoverAll}, {tr("Discard"), discardAll}}});
    }

    void recover(const AbandonedCopy &copy)
    {
        Workspace &tab = m_window.workspace().files().isUnused() ? m_window.workspace() : m_window.addTab();
        tab.recovery().adopt(copy, [this, copy] {
            m_outdated.push_back(copy);
            showOutdated();
        });
    }

    void discard(const AbandonedCopy &copy)
    {
        m_remover.start([path = copy.path] { QFile::remove(path); });
    }

    /// One at a time.
    void showOutdated()
    {
        if (m_outdated.empty()) {
            m_notices.dismiss(outdatedTopic);
            return;
        }
        const AbandonedCopy copy = m_outdated.front();
        const auto keep = [this, copy] {
            // The dialog may be cancelled.
            showOutdated();
            chooseRecipeToSave(&m_window, QFileInfo(nameOf(copy)).completeBaseName() + "-recovered.yaml",
                               [this, copy](const QString &path) { keepAs(copy, path); });
        };
        const auto giveUp = [this, copy] {
            discard(copy);
            pass(copy);
        };
        m_notices.post(outdatedTopic,
                       {Tone::Warning,
                        tr("Tensorgraft ended while there were edits to %1. They are not applied, since a "
                           "checkpoint has changed or cannot be opened. It may hold them already.")
                            .arg(nameOf(copy)),
                        {{tr("Keep as a Recipe…"), keep},
                         {tr("Discard the Edits"), giveUp},
                         {tr("Decide Later"), [this, copy] { pass(copy); }}}},
                       false);
    }

    void pass(const AbandonedCopy &copy)
    {
        std::erase_if(m_outdated, [&](const AbandonedCopy &each) { return each.path == copy.path; });
        showOutdated();
    }

    void keepAs(const AbandonedCopy &copy, const QString &path)
    {
        m_runner.start(
            [copy, path, inputs = m_window.inputFiles()](const Context &) {
                jobs::saveFile(path.toStdString(), copy.text(), true, inputs);
                return QFile::remove(copy.path);
            },
            [this, copy, path](const Outcome<bool> &outcome) {
                if (!outcome.value) {
                    m_notices.post(keptTopic, {Tone::Error, asSentence(tr("Not kept"), outcome.error)});
                    return;
                }
                m_notices.post(
                    keptTopic,
                    {Tone::Good, tr("The edits are in %1. To apply them, open it with a checkpoint.")
                                     .arg(displayText(path.toStdString()))});
                pass(copy);
            });
    }

    MainWindow &m_window;
    Notices &m_notices;
    std::deque<AbandonedCopy> m_outdated;
    JobRunner m_runner;
    WorkerPool m_remover{1};
};

} // namespace

void offerRecovery(MainWindow &window, Notices &notices)
{
    new RecoveryOffer(window, notices);
}

} // namespace tensorgraft
