#include "widgets/edit/checkpoint_saver.h"

#include "core/base/problem_kinds.h"
#include "core/base/text.h"
#include "core/edit/decisions.h"
#include "core/jobs/save_in_place.h"
#include "widgets/common/plain_text.h"
#include "widgets/document/document.h"
#include "widgets/edit/marked_save.h"

#include <QMessageBox>
#include <QPushButton>

namespace tensorgraft {
namespace {

using Tone = Message::Tone;
using Saved = jobs::SaveInPlaceResult;

const char *const topic = "Save status";
constexpr std::size_t mostNamed = 5;
constexpr int mostRemarks = 6;

QString namesOf(const std::vector<std::string> &paths)
{
    return displayText(listSome(paths, mostNamed));
}

/// The warnings, and what becomes of a config.
QStringList remarksOn(const Saved &result)
{
    QStringList remarks;
    for (const Diagnostic &diagnostic : result.diagnostics) {
        if (diagnostic.severity == Diagnostic::Severity::Warning || diagnostic.kind == "config")
            remarks << "• " + displayText(diagnostic.message);
    }
    if (remarks.size() > mostRemarks)
        return remarks.first(mostRemarks)
               << CheckpointSaver::tr("• and %1 more").arg(remarks.size() - mostRemarks);
    return remarks;
}

Message messageOn(const Saved &result)
{
    const QString saved =
        CheckpointSaver::tr("Saved %1 in %2").arg(namesOf(result.written), displayText(result.folder));
    const auto untidy = std::ranges::find(result.diagnostics, "untidy", &Diagnostic::kind);
    if (untidy == result.diagnostics.end())
        return {Tone::Good, saved + '.'};
    return {Tone::Warning, asSentence(CheckpointSaver::tr("%1, but tidying up failed").arg(saved),
                                      QString::fromStdString(untidy->message))};
}

} // namespace

CheckpointSaver::CheckpointSaver(Document &document, Notices &notices, QWidget &window)
    : m_document(document), m_notices(notices), m_window(window)
{
    connect(&document, &Document::busyChanged, this, [this](bool busy) {
        if (!busy && m_whenIdle)
            std::exchange(m_whenIdle, {})();
    });
    connect(&document, &Document::textChanged, this, [this] {
        if (m_isSaving)
            return;
        m_runner.cancel();
        m_notices.dismiss(topic);
    });
}

void CheckpointSaver::save(std::function<void()> then)
{
    if (m_isSaving)
        return;
    m_then = std::move(then);
    if (m_document.isBusy())
        m_whenIdle = [this] { prepare(); };
    else
        prepare();
}

void CheckpointSaver::prepare()
{
    const MappedPlanPtr mapping = m_document.mapping();
    if (!mapping)
        return;
    if (m_isBeingRead && m_isBeingRead()) {
        m_notices.post(topic, {Tone::Warning, tr("Not saved: a copy is still being written from this "
                                                 "checkpoint. Wait for it, or cancel it.")});
        return;
    }
    if (m_document.fault()) {
        m_notices.post(topic, {Tone::Error, asSentence(tr("Not saved, as the recipe has a fault"),
                                                       m_document.fault()->message)});
        return;
    }
    const auto dryRun = [mapping, device = m_document.device()](Context context) {
        context.device = device;
        return jobs::run(jobs::SaveInPlaceRequest{mapping->request, true}, context);
    };
    m_runner.start(dryRun, [this, mapping](const Outcome<Saved> &outcome) {
        m_notices.dismiss(topic);
        if (!outcome.value) {
            refuse(outcome.error);
        } else if (!outcome.value->ok()) {
            refuse(*outcome.value);
        } else if (!outcome.value->written.empty()) {
            ask(mapping, *outcome.value);
        } else {
            m_notices.post(topic,
                           {Tone::Plain, tr("There is nothing to save: no edit changes the checkpoint.")});
            if (m_then)
                std::exchange(m_then, {})();
        }
    });
}

void CheckpointSaver::ask(const MappedPlanPtr &mapping, const Saved &prepared)
{
    QStringList lines{tr("Replace %1 in %2?").arg(namesOf(prepared.written), displayText(prepared.folder)),
                      {}};
    if (!prepared.removed.empty())
        lines << tr("This also removes %1, where no tensor is left.").arg(namesOf(prepared.removed));
    lines << tr("It writes %1, and cannot be undone. The recipe then starts blank; export it first to use it "
                "again.")
                 .arg(displayText(formatBytes(prepared.bytes)));
    if (const QStringList remarks = remarksOn(prepared); !remarks.isEmpty())
        lines << QString() << remarks;
    auto *question = new QMessageBox(QMessageBox::NoIcon, tr("Save in Place"), lines.join('\n'),
                                     QMessageBox::Cancel, &m_window);
    question->setAttribute(Qt::WA_DeleteOnClose);
    question->setTextFormat(Qt::PlainText);
    const QPushButton *replace = question->addButton(tr("&Replace"), QMessageBox::AcceptRole);
    const QPushButton *copy = question->addButton(tr("Save &As…"), QMessageBox::ActionRole);
    // Enter never replaces a file.
    question->setDefaultButton(QMessageBox::Cancel);
    connect(question, &QDialog::finished, this, [this, question, replace, copy, mapping, prepared] {
        if (question->clickedButton() == copy)
            emit saveAsRequested();
        else if (question->clickedButton() == replace &&
                 (m_document.isBusy() || m_document.mapping() != mapping))
            save(m_then);
        else if (question->clickedButton() == replace)
            write(mapping, prepared);
    });
    question->open();
}

void CheckpointSaver::write(const MappedPlanPtr &mapping, const Saved &prepared)
{
    // A second question may have been answered, and its job would silence the first.
    if (m_isSaving)
        return;
    setSaving(true);
    const auto showProgress = [this](qint64 done, qint64 total) {
        m_notices.post(topic,
                       {Tone::Plain,
                        total == 0
                            ? tr("Saving…")
                            : tr("Saving: %1 of %2")
                                  .arg(displayText(formatBytes(done)), displayText(formatBytes(total))),
                        {{tr("Cancel"), [this] { m_runner.askToStop(); }}}},
                       false);
    };
    showProgress(0, 0);
    const QMetaObject::Connection progress = connect(&m_runner, &JobRunner::progressed, this, showProgress);
    const auto save = [mapping, prepared, device = m_document.device()](Context context) {
        context.device = device;
        return runMarked({mapping->request}, prepared, context);
    };
    m_runner.start(save, [this, progress](const Outcome<Saved> &outcome) {
        disconnect(progress);
        if (outcome.value && outcome.value->ok()) {
            reopen(*outcome.value);
            return;
        }
        setSaving(false);
        if (outcome.value)
            refuse(*outcome.value);
        else if (m_runner.wasAskedToStop())
            m_notices.post(topic, {Tone::Warning, tr("Cancelled. The checkpoint was left as it was.")});
        else
            refuse(outcome.error);
    });
}

void CheckpointSaver::reopen(const Saved &result)
{
    m_notices.post(topic, {Tone::Plain, tr("Saved. Opening it again…")}, false);
    m_whenIdle = [this, result] {
        setSaving(false);
        m_notices.post(topic, messageOn(result));
        if (m_then)
            std::exchange(m_then, {})();
    };
    // The file holds the edits now, and must not get them again.
    m_document.newRecipe();
    m_document.open(Side::Source, m_document.path(Side::Source), m_document.variant(Side::Source));
}

void CheckpointSaver::refuse(const QString &cause, std::vector<Message::Choice> choices)
{
    choices.push_back({tr("Save a Copy…"), [this] { emit saveAsRequested(); }});
    m_notices.post(topic, {Tone::Error, asSentence(tr("Not saved"), cause), std::move(choices)});
}

void CheckpointSaver::refuse(const Saved &result)
{
    const Diagnostic &first = result.diagnostics.front();
    std::vector<Message::Choice> choices;
    if (m_document.mapping() && m_document.mapping()->problems > 0)
        choices.push_back({tr("Show Problems"), [this] { emit problemsRequested(); }});
    if (isAllowable(first.kind)) {
        const QString title = tr("Allow %1").arg(QString::fromStdString(first.kind));
        choices.push_back({title, [this, title, kind = first.kind] {
                               m_document.edit(title, [kind](const PlanRequest &request) {
                                   return allowKind(request.recipe, kind);
                               });
                               save(m_then);
                           }});
    }
    refuse(QString::fromStdString(first.message), std::move(choices));
}

void CheckpointSaver::setSaving(bool isSaving)
{
    m_isSaving = isSaving;
    emit savingChanged(isSaving);
}

} // namespace tensorgraft
