#include "widgets/prove/proof_bar.h"

#include "widgets/common/plain_text.h"
#include "widgets/common/progress_meter.h"
#include "widgets/plots/surface.h"
#include "widgets/prove/prover.h"
#include "widgets/prove/repair_news.h"

#include <QBoxLayout>

namespace tensorgraft {
namespace {

using Tone = Message::Tone;
using State = Prover::State;

Message::Choice choiceFor(const QString &label, QAction *action)
{
    return {label, [action] { action->trigger(); }};
}

/// The gravest few, a line for each.
QString remarksOf(const jobs::ReviewOutcome &outcome)
{
    constexpr int most = 2;
    QString text;
    for (int shown = 0; const Diagnostic &diagnostic : outcome.diagnostics) {
        if (diagnostic.severity != Diagnostic::Severity::Note && shown++ < most)
            text +=
                '\n' + asSentence(diagnostic.isProblem() ? ProofBar::tr("Problem") : ProofBar::tr("Warning"),
                                  QString::fromStdString(diagnostic.message));
    }
    return text;
}

} // namespace

ProofBar::ProofBar(Prover &prover, Steps steps)
    : m_prover(prover), m_steps(std::move(steps)), m_message(new MessageBar(tr("Proof status"))),
      m_progress(new ProgressMeter(tr("Progress of the proof")))
{
    m_progress->makeThin();
    auto *layout = new QVBoxLayout(this);
    layout->setContentsMargins({});
    layout->setSpacing(0);
    auto *repairs = new Notices;
    reportRepairs(prover, *repairs);
    layout->addWidget(repairs);
    layout->addWidget(m_message);
    layout->addWidget(m_progress);
    connect(&prover, &Prover::changed, this, &ProofBar::refresh);
    connect(&prover, &Prover::progressed, m_progress, &ProgressMeter::setProgress);
    hide();
}

void ProofBar::refresh()
{
    const Message::Choice cancel{tr("Cancel"), [this] { m_prover.cancel(); }};
    const Message::Choice again = choiceFor(tr("Prove Again"), m_prover.proveAction());
    const State state = m_prover.state();
    Message message;
    switch (state) {
    case State::Idle: break;
    case State::Building:
        m_progress->setValue(0);
        message = {Tone::Plain, tr("Building and running the models…"), {cancel}};
        break;
    case State::Searching:
        message = {Tone::Plain, tr("Comparing the models layer by layer…"), {cancel}};
        break;
    case State::Stopped: message = {Tone::Plain, tr("Stopped. Nothing is proved."), {again}}; break;
    case State::Withdrawn:
        message = {Tone::Warning, asSentence(tr("The proof no longer holds"), m_prover.error()), {again}};
        break;
    case State::Failed: message = failure(); break;
    case State::Finished: message = m_prover.isCurrent() ? verdict() : outdated(); break;
    }
    m_progress->setVisible(state == State::Building || state == State::Searching);
    setVisible(state != State::Idle);
    // New buttons would lose a click that has begun on the old ones.
    QString shown = message.text;
    for (const Message::Choice &choice : message.choices)
        shown += '\n' + choice.label;
    if (std::exchange(m_shown, shown) != shown)
        m_message->setMessage(message);
}

Message ProofBar::failure() const
{
    const QString &error = m_prover.error();
    const jobs::Remedy remedy = jobs::remedyFor(error.toStdString());
    if (remedy == jobs::Remedy::Trust) {
        const std::string folder = jobs::folderToTrust(error.toStdString());
        return {
            Tone::Warning,
            tr("%1 is built by Python code that it brings along. Nothing of that has run. Read it first: it "
               "can do anything that you can. Trust goes to this folder alone.")
                .arg(displayText(folder)),
            {{tr("Trust and Run Its Code"), [this, folder] { m_prover.trustAndProve(folder); }}}};
    }
    return {Tone::Error,
            asSentence(tr("The models could not be run"), error),
            {choiceFor(remedy == jobs::Remedy::Python ? tr("Choose Python…") : tr("Code and Inputs…"),
                       m_prover.setupAction()),
             choiceFor(tr("Prove Again"), m_prover.proveAction())}};
}

Message ProofBar::verdict() const
{
    const jobs::ReviewOutcome &outcome = *m_prover.review();
    const Review &review = outcome.review;
    const ProofReport &report = review.report;
    Message message{Tone::Warning};
    if (outcome.isProved()) {
        message = {Tone::Good,
                   tr("Proved: with all %1, the models agree on %2 %3.")
                       .arg(countOf(report.proved, "weight"), countOf(report.inputs, "fresh input"),
                            report.error == 0 ? tr("exactly")
                                              : tr("to a relative %1").arg(numberText(report.error, 1))),
                   {{tr("Write the Output…"), m_steps.convert}}};
    } else if (!review.refuted.empty()) {
        message = {
            Tone::Error,
            tr("Refuted: the models differ because of %1.").arg(countOf(std::ssize(review.refuted), "link"))};
        if (!review.lacking.empty())
            message.text +=
                ' ' + tr("Repair also adds %1.").arg(countOf(std::ssize(review.lacking), "missing link"));
    } else if (!review.lacking.empty()) {
        message.text = tr("Not complete. Running the models has found %1.")
                           .arg(countOf(std::ssize(review.lacking), "missing link"));
    } else if (report.failure.empty() && outcome.showsDifference()) {
        message = {Tone::Error, tr("The weights fit, but the code of the two models differs.")};
    } else if (review.isProved() && !outcome.unreadConfigs.empty()) {
        message.text =
            tr("In part: the run bears out all weights, but not what the recipe writes beside them.");
    } else if (review.foundMapping()) {
        message.text = tr("In part: the run bears out %1 of %2.")
                           .arg(QString::number(report.proved),
                                countOf(report.proved + std::ssize(report.unproved), "weight"));
    } else {
        message = {Tone::Error, tr("No proof was found.")};
    }
    message.text += remarksOf(outcome);
    if (review.divergence)
        message.choices.push_back({tr("Show First Divergence"), m_steps.showDivergence});
    if (outcome.canRepair())
        message.choices.push_back(
            choiceFor(review.refuted.empty() ? tr("Add the Links") : tr("Repair"), m_prover.repairAction()));
    return message;
}

Message ProofBar::outdated() const
{
    Message message{Tone::Plain,
                    tr("The recipe has changed since the proof. Links that are made as before, for the same "
                       "config, keep their evidence."),
                    {choiceFor(tr("Prove Again"), m_prover.proveAction())}};
    if (m_prover.repairAction()->isEnabled())
        message.choices.push_back(choiceFor(tr("Repair"), m_prover.repairAction()));
    return message;
}

} // namespace tensorgraft
