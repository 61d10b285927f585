#include "widgets/prove/prover.h"

#include "widgets/common/actions.h"
#include "widgets/common/freed_on_worker.h"
#include "widgets/common/plain_text.h"
#include "widgets/document/document.h"
#include "widgets/verify/path_button.h"
#include "widgets/verify/python_setting.h"

namespace tensorgraft {

Prover::Prover(Document &document, QWidget *owner)
    : QObject(owner), m_document(document), m_owner(owner),
      m_prove(makeAction(
          this, tr("&Prove"), Qt::Key_F5, [this] { start(); }, "prove")),
      m_repair(makeAction(this, tr("Repair What Was Re&futed"), {}, [this] { repair(); })),
      m_setUp(makeAction(this, tr("Code, Python and &Inputs…"), {}, [this] { ask({}); })),
      m_reviewer([](const jobs::ReviewRequest &request, const Context &context) {
          return jobs::run(request, context);
      })
{
    constexpr int watchIntervalMs = 1500;
    m_prove->setToolTip(tr("Run both models, and judge every link (F5)"));
    m_watchTimer.setInterval(watchIntervalMs);
    connect(&m_watchTimer, &QTimer::timeout, this, &Prover::checkFiles);
    connect(&m_runner, &JobRunner::progressed, this, &Prover::progressed);
    connect(&document, &Document::mappingChanged, this, &Prover::followMapping);
    connect(&document, &Document::busyChanged, this, [this](bool busy) {
        if (!busy && m_waitsForPlan)
            start();
        announce();
    });
    followMapping();
}

bool Prover::isCurrent() const
{
    return coversMapping() && m_isOfWholeOutput;
}

bool Prover::coversMapping() const
{
    return m_review && m_evidence && m_evidence->judgement == m_judgement && m_evidence->isCovered &&
           m_evidence->mapping == m_document.mapping() && !m_document.fault();
}

QString Prover::objection() const
{
    if (const int refuted = m_evidence ? m_evidence->total(Verdict::Refuted) : 0; refuted > 0)
        return countOf(refuted, "refuted link");
    return coversMapping() && m_review->showsDifference() ? tr("The models differ") : QString();
}

void Prover::start()
{
    m_waitsForPlan = m_document.isBusy();
    const MappedPlanPtr mapping = m_document.mapping();
    if (m_waitsForPlan || !mapping || !mapping->hasTarget() || m_document.fault())
        return;
    m_runner.start(
        [paths = m_paths, code = m_setup.code](const Context &) {
            return Needs{jobs::needsOf(paths[0].toStdString(), typedPath(code[0])),
                         jobs::needsOf(paths[1].toStdString(), typedPath(code[1]))};
        },
        [this](const Outcome<Needs> &outcome) {
            if (!outcome.value) {
                m_error = outcome.error;
                enter(State::Failed);
                return;
            }
            const auto &[source, target] = *outcome.value;
            const SetupQuestions questions{{source.lacksCode, target.lacksCode},
                                           (source.needsPython || target.needsPython) &&
                                               rememberedPython().isEmpty(),
                                           false};
            if (source.lacksCode || target.lacksCode || questions.python) {
                enter(State::Idle);
                ask(questions);
            } else {
                runModels(*outcome.value);
            }
        });
    m_subject = {mapping};
    enter(State::Building);
}

void Prover::ask(const SetupQuestions &questions)
{
    auto *dialog = new SetupDialog(m_document, m_setup, questions, m_owner);
    connect(dialog, &QDialog::accepted, this, [this, dialog] {
        m_setup = dialog->setup();
        start();
    });
    dialog->open();
}

void Prover::runModels(const Needs &needs)
{
    m_python = suggestedPython();
    const jobs::ReviewRequest request{m_subject->plan,
                                      needs[0].code,
                                      needs[1].code,
                                      {.python = typedPath(m_python),
                                       .prompt = m_setup.prompt.toStdString(),
                                       .trustedFolders = m_trustedFolders},
                                      typedPath(m_setup.inputs)};
    m_runner.start(
        [this, request = request, reviewer = m_reviewer,
         device = m_document.device()](Context context) mutable -> ReviewPtr {
            context.device = device;
            request.onVerdicts = [&](jobs::Judgement judgement) {
                JobRunner::post(context,
                                [this, soFar = freedOnWorker<jobs::Judgement>(std::move(judgement))] {
                                    m_state = State::Searching;
                                    m_judgement = soFar;
                                    // Starting anew each time could leave a large mapping without any news.
                                    m_hasNewerJudgement = m_weigher.isRunning();
                                    if (!m_hasNewerJudgement)
                                        weighEvidence();
                                });
            };
            return freedOnWorker<jobs::ReviewOutcome>(reviewer(request, context));
        },
        [this](const Outcome<ReviewPtr> &outcome) {
            m_error = outcome.error;
            if (outcome.value)
                finish(*outcome.value);
            else
                enter(State::Failed);
        });
}

void Prover::finish(const ReviewPtr &review)
{
    m_state = State::Finished;
    m_review = review;
    m_judgement = {review, &review->judgement};
    m_watchTimer.start();
    weighEvidence();
    const std::vector<Rule> &rules = review->judgement.plan->request.recipe.rules;
    if (!std::ranges::all_of(rules, &std::string::empty, &Rule::doubt))
        m_document.edit(
            tr("Settle Doubts by Proof"),
            [review](const PlanRequest &request) { return review->withoutSettledDoubts(request); },
            // They then just stay.
            [](const QString &) {});
}

void Prover::repair()
{
    const auto made = std::make_shared<Repair>();
    m_document.edit(
        tr("Repair"),
        [review = m_review, made](const PlanRequest &request) {
            *made = review->repaired(request);
            return std::exchange(made->recipe, {});
        },
        [this, made](const QString &error) {
            if (!error.isEmpty()) {
                emit repairFailed(error);
                return;
            }
            emit repaired(made->alsoChanged, made->dropped);
            start();
        });
}

void Prover::cancel()
{
    m_runner.cancel();
    m_waitsForPlan = false;
    enter(State::Stopped);
}

void Prover::trustAndProve(const std::string &folder)
{
    m_trustedFolders.push_back(folder);
    start();
}

void Prover::enter(State state)
{
    m_state = state;
    m_review = nullptr;
    m_judgement = nullptr;
    m_evidence = nullptr;
    m_watchTimer.stop();
    m_watcher.cancel();
    weighEvidence();
    announce();
}

void Prover::followMapping()
{
    for (const Side side : {Side::Source, Side::Target}) {
        const auto at = static_cast<std::size_t>(side);
        if (std::exchange(m_paths[at], m_document.path(side)) != m_document.path(side))
            m_setup.code[at].clear();
    }
    const MappedPlanPtr &mapping = m_document.mapping();
    if (m_subject && (!mapping || !m_subject->isOfFilesOf(*mapping))) {
        m_runner.cancel();
        m_subject.reset();
        m_trustedFolders.clear();
        enter(State::Idle);
        return;
    }
    weighEvidence();
    announce();
}

void Prover::weighEvidence()
{
    m_hasNewerJudgement = false;
    m_weigher.cancel();
    const MappedPlanPtr mapping = m_document.mapping();
    if (!mapping || !mapping->hasTarget()) {
        m_evidence = nullptr;
        return;
    }
    using Weighed = std::pair<LinkEvidencePtr, bool>;
    m_weigher.start(
        [mapping, judgement = m_judgement](const Context &context) {
            return Weighed{evidenceFor(mapping, jobs::underConfigOf(*mapping, judgement), context),
                           judgement && judgement->coversWholeOutput(*mapping)};
        },
        [this](const Outcome<Weighed> &outcome) {
            std::tie(m_evidence, m_isOfWholeOutput) = outcome.value.value_or(Weighed());
            announce();
            if (m_hasNewerJudgement)
                weighEvidence();
        });
}

void Prover::checkFiles()
{
    if (m_watcher.isRunning())
        return;
    m_watcher.start(
        [review = m_review, python = m_python](const Context &) {
            // Another view, or another tab, may have set it.
            if (review->dependencies && suggestedPython() != python)
                throw Error("another Python interpreter has been chosen");
            review->requireFilesUnchanged();
            return true;
        },
        [this](const Outcome<bool> &outcome) {
            if (!outcome.value)
                withdraw(outcome.error);
        });
}

void Prover::withdraw(const QString &why)
{
    m_error = why;
    m_trustedFolders.clear();
    enter(State::Withdrawn);
}

void Prover::announce()
{
    const MappedPlanPtr &mapping = m_document.mapping();
    const bool canProve = mapping && mapping->hasTarget() && !m_document.fault() &&
                          m_state != State::Building && m_state != State::Searching;
    m_prove->setEnabled(canProve);
    m_setUp->setEnabled(canProve);
    m_repair->setEnabled(canProve && m_review && m_review->canRepair() && m_evidence &&
                         (coversMapping() || m_evidence->total(Verdict::Refuted) > 0));
    emit changed();
}

} // namespace tensorgraft
