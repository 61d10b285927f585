#include "widgets/verify/verify_view.h"

#include "core/base/text.h"
#include "core/jobs/label.h"
#include "core/jobs/save.h"
#include "core/jobs/verify.h"
#include "widgets/common/file_dialogs.h"
#include "widgets/common/plain_text.h"
#include "widgets/document/device_box.h"
#include "widgets/document/document.h"
#include "widgets/plots/surface.h"
#include "widgets/verify/line_plot.h"
#include "widgets/verify/outputs_panel.h"
#include "widgets/verify/run_form.h"

#include <QBoxLayout>
#include <QElapsedTimer>
#include <QFileInfo>
#include <QLabel>
#include <QPlainTextEdit>
#include <QPushButton>
#include <QScrollArea>
#include <QSplitter>

#include <bit>

namespace tensorgraft {
namespace {

using Tone = Message::Tone;

constexpr int curveIntervalMs = 100;

/// The dialog has asked about a file that is there now; one that appears later is safe.
OutputRequest outputAt(const QString &path)
{
    return {path.toStdString(), QFileInfo::exists(path)};
}

QString figuresOf(const Measurement &measurement)
{
    return VerifyView::tr("loss %1, %2")
        .arg(numberText(measurement.loss, 4), displayText(measurement.agreement.figures()));
}

Diagnostics remarksOn(const Divergences &divergences)
{
    Diagnostics remarks;
    for (const Divergence &divergence : divergences) {
        const std::string suspects =
            divergence.suspects.empty() ? "" : "; suspect " + joinText(divergence.suspects, ", ");
        remarks.push_back({Diagnostic::Severity::Note, "divergence", divergence.describe() + suspects});
    }
    return remarks;
}

} // namespace

VerifyView::VerifyView(Document &document, QWidget *parent)
    : QWidget(parent), m_document(document), m_form(new RunForm),
      m_starters{new QPushButton(tr("Verify")), new QPushButton(tr("Label…")),
                 new QPushButton(tr("Distill"))},
      m_stopButton(new QPushButton(tr("Stop"))), m_saveButton(new QPushButton(tr("Save Weights…"))),
      m_progress(new ProgressMeter(tr("Progress of the run"))), m_status(new MessageBar(tr("Verify status"))),
      m_outputs(new OutputsPanel), m_loss(new LinePlot(tr("Loss"), tr("Step"), LinePlot::Scale::Logarithmic)),
      m_remarks(new QPlainTextEdit)
{
    layOut();
    connect(m_starters[0], &QPushButton::clicked, this, &VerifyView::verify);
    connect(m_starters[1], &QPushButton::clicked, this, [this] {
        chooseOutput(this, tr("Labelled Inputs"), "labelled.safetensors", true,
                     [this](const QString &path) { label(path); });
    });
    connect(m_starters[2], &QPushButton::clicked, this, &VerifyView::distill);
    connect(m_saveButton, &QPushButton::clicked, this, [this] {
        chooseOutput(this, tr("Student's Weights"), "distilled.safetensors", true,
                     [this](const QString &path) { saveWeights(path); });
    });
    connect(m_stopButton, &QPushButton::clicked, this, [this] {
        m_runner.askToStop();
        updateControls();
    });
    connect(&m_runner, &JobRunner::runningChanged, this, &VerifyView::updateControls);
    connect(&m_runner, &JobRunner::progressed, m_progress, &ProgressMeter::setProgress);
    bindDeviceBox(m_form->deviceBox(), document);
    connect(m_form, &RunForm::changed, this, &VerifyView::markStale);
    connect(&document, &Document::mappingChanged, this, [this] {
        m_form->setHasPlan(m_document.mapping() != nullptr);
        if (m_usedPlan)
            markStale();
    });
    m_status->setMessage({Tone::Plain, tr("Choose a teacher and a student.")});
    updateControls();
}

void VerifyView::layOut()
{
    m_starters[0]->setAccessibleName(tr("Run Verify"));
    m_starters[0]->setToolTip(tr("Run both models, and compare their outputs"));
    m_starters[1]->setToolTip(tr("Write the inputs with the teacher's outputs as their targets"));
    m_starters[2]->setToolTip(tr("Train the student on the teacher's outputs"));
    m_progress->makeThin();
    m_status->setMinimumHeight(2 * fontMetrics().lineSpacing() + 10);
    m_remarks->setAccessibleName(tr("Remarks"));
    m_remarks->setReadOnly(true);
    m_remarks->hide();
    m_loss->hide();
    QLabel *caution =
        plainLabel(tr("Running a model runs the code in its file, so use only files that you trust. "
                      "Nothing runs until you press one of these buttons."));
    caution->setAccessibleName(tr("Caution"));
    caution->setWordWrap(true);

    auto *scroller = new QScrollArea;
    scroller->setWidget(m_form);
    scroller->setWidgetResizable(true);
    scroller->setFrameShape(QFrame::NoFrame);
    auto *buttons = new QHBoxLayout;
    for (QPushButton *button : m_starters + QList{m_stopButton, m_saveButton})
        buttons->addWidget(button);
    buttons->addSpacing(8);
    buttons->addWidget(caution, 1);

    auto *plots = new QSplitter(Qt::Vertical);
    for (QWidget *part : std::initializer_list<QWidget *>{m_loss, m_outputs, m_remarks})
        plots->addWidget(part);
    plots->setSizes({3000, 5000, 1000});
    auto *results = new QWidget;
    auto *column = new QVBoxLayout(results);
    column->addLayout(buttons);
    column->addWidget(m_progress);
    column->addWidget(m_status);
    column->addWidget(plots, 1);

    auto *halves = new QSplitter;
    halves->addWidget(scroller);
    halves->addWidget(results);
    halves->setStretchFactor(1, 1);
    halves->setSizes({fontMetrics().averageCharWidth() * 58, 1});
    for (QSplitter *splitter : {plots, halves})
        splitter->setChildrenCollapsible(false);
    auto *layout = new QVBoxLayout(this);
    layout->setContentsMargins({});
    layout->addWidget(halves);
}

void VerifyView::verify()
{
    startTrial(tr("Running the models…"), true,
               [this](const RunSettings &settings, const jobs::TrialRequest &trial, const Context &context) {
                   const jobs::VerifyRequest request{
                       .trial = trial, .tolerance = settings.tolerance(), .keepsOutputs = true};
                   return [this, result = jobs::run(request, context)] {
                       if (!showReport(result))
                           return;
                       const bool agrees = result.ok();
                       m_verdict = (agrees ? tr("The outputs agree on %1: %2. The student ran on %3.")
                                           : tr("The outputs differ on %1: %2. The student ran on %3."))
                                       .arg(countOf(result.samples, "sample"),
                                            displayText(result.agreement.figures()),
                                            displayText(result.studentDevice));
                       m_status->setMessage({agrees ? Tone::Good : Tone::Error, m_verdict});
                       m_outputs->display(result.agreement);
                       addRemarks(remarksOn(result.divergences));
                       if (m_isStale)
                           markStale();
                   };
               });
}

void VerifyView::label(const QString &path)
{
    startTrial(
        tr("Labelling…"), false,
        [this, path](const RunSettings &, const jobs::TrialRequest &trial, const Context &context) {
            const jobs::LabelResult result = jobs::run(jobs::LabelRequest{trial, outputAt(path)}, context);
            const QString text =
                (trial.teacher.path.empty() ? tr("Wrote %1 to %2, unchanged, since there is no teacher.")
                                            : tr("Wrote %1 with the teacher's outputs to %2."))
                    .arg(countOf(result.samples, "sample"), displayText(result.output));
            return [this, text, result] {
                if (showReport(result))
                    m_status->setMessage({Tone::Good, text});
            };
        });
}

void VerifyView::distill()
{
    startTrial(tr("Labelling the inputs…"), true,
               [this](const RunSettings &settings, const jobs::TrialRequest &trial, const Context &context) {
                   const Training training = settings.training();
                   std::vector<CurvePoint> points;
                   QElapsedTimer sinceShown;
                   const auto onStep = [&](const CurvePoint &point) {
                       points.push_back(point);
                       if (sinceShown.isValid() && !sinceShown.hasExpired(curveIntervalMs))
                           return;
                       sinceShown.start();
                       JobRunner::post(context, [this, shown = std::exchange(points, {}),
                                                 steps = training.steps] { showCurve(shown, steps); });
                   };
                   const auto result = std::make_shared<const jobs::DistillResult>(
                       jobs::run(jobs::DistillRequest{trial, training, {}, onStep}, context));
                   return [this, result, steps = training.steps] { showDistillation(result, steps); };
               });
    m_isTraining = isRunning();
}

void VerifyView::saveWeights(const QString &path)
{
    start(tr("Saving the weights…"), [this, path, trained = m_trained](const Context &context) {
        const jobs::SaveRequest request{trained->distillation.weights, outputAt(path), trained->inputs};
        return [this, path, result = jobs::run(request, context)] {
            if (!showReport(result))
                return;
            m_needsSaving = false;
            m_status->setMessage({Tone::Good, tr("Wrote the weights of step %1 to %2.")
                                                  .arg(QString::number(m_trained->distillation.best.step),
                                                       displayText(path.toStdString()))});
        };
    });
}

void VerifyView::startTrial(const QString &doing, bool hasStudent, const TrialJob &job)
{
    const RunSettings settings = m_form->settings();
    m_verdict.clear();
    m_isStale = false;
    m_usedPlan = hasStudent && settings.studentIsPlanned;
    m_outputs->display({});
    m_outputs->show();
    m_loss->hide();
    m_remarks->clear();
    m_remarks->hide();
    const MappedPlanPtr mapping = m_usedPlan ? m_document.mapping() : nullptr;
    if (m_usedPlan && (!mapping || m_document.fault() || m_document.isBusy())) {
        const QString cause = m_document.isBusy() ? tr("the plan is not ready yet")
                              : !mapping          ? tr("no source is open for the recipe to convert")
                                                  : tr("the recipe has a fault");
        m_status->setMessage({Tone::Error, asSentence(tr("Nothing was run"), cause)});
        return;
    }
    start(doing, [settings, hasStudent, mapping, job, device = m_document.device(),
                  open = m_document.inputFiles()](Context context) {
        context.device = device;
        jobs::TrialRequest trial = settings.trial(hasStudent, context);
        trial.alsoOpen = open;
        if (mapping)
            trial.plan = mapping->request;
        return job(settings, trial, context);
    });
}

void VerifyView::start(const QString &doing, const Job &job)
{
    m_verdict.clear();
    m_progress->setValue(0);
    m_status->setMessage({Tone::Plain, doing});
    m_runner.start(job, [this](const Outcome<std::function<void()>> &outcome) {
        m_isTraining = false;
        if (outcome.value)
            (*outcome.value)();
        else if (m_runner.wasAskedToStop())
            m_status->setMessage({Tone::Warning, tr("Stopped. Nothing was written.")});
        else
            m_status->setMessage({Tone::Error, asSentence(tr("It failed"), outcome.error)});
    });
}

bool VerifyView::showReport(const jobs::Result &result)
{
    addRemarks(result.diagnostics);
    const auto problems = countWith(Diagnostic::Severity::Problem, result.diagnostics);
    m_outputs->setVisible(problems == 0);
    if (problems > 0)
        m_status->setMessage(
            {Tone::Error, tr("It stopped at %1, listed below.").arg(countOf(problems, "problem"))});
    return problems == 0;
}

void VerifyView::showCurve(const std::vector<CurvePoint> &newPoints, std::int64_t steps)
{
    for (const CurvePoint &point : newPoints) {
        if (point.step == 0)
            m_curve.clear();
        m_curve.push_back(point);
    }
    QList<LinePlot::Curve> curves{{tr("Training")}, {tr("Held out")}};
    for (const CurvePoint &point : m_curve) {
        if (point.loss)
            curves[0].points.append({static_cast<double>(point.step), *point.loss});
        if (point.heldOutLoss)
            curves[1].points.append({static_cast<double>(point.step), *point.heldOutLoss});
    }
    const CurvePoint &last = m_curve.back();
    // While it runs, the axis doubles whenever the curve reaches its end.
    const auto room = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(last.step + 16)));
    m_loss->display(curves, static_cast<double>(isRunning() ? std::min(steps, room) : last.step));
    m_outputs->setVisible(!isRunning());
    m_loss->show();
    m_progress->setProgress(last.step, steps);
    m_status->setMessage({Tone::Plain, tr("Step %1 of %2, loss %3. Stopping keeps the best weights so far.")
                                           .arg(last.step)
                                           .arg(steps)
                                           .arg(numberText(last.loss ? *last.loss : *last.heldOutLoss, 4))});
}

void VerifyView::showDistillation(const std::shared_ptr<const jobs::DistillResult> &outcome,
                                  std::int64_t steps)
{
    if (!showReport(*outcome))
        return;
    const Distillation &result = outcome->distillation;
    showCurve(result.curve, steps);
    const bool isHeldOut = !result.heldOutSamples.empty();
    m_outputs->display(result.best.agreement, isHeldOut ? tr(" held out") : QString());
    const QString ends[] = {tr("Finished after %1."), tr("Stopped after %1."), tr("Diverged after %1.")};
    QString text = ends[static_cast<int>(result.end)].arg(countOf(result.curve.back().step, "step")) + ' ';
    if (result.best.step > 0) {
        m_trained = outcome;
        m_needsSaving = true;
        text += tr("The best weights, of step %1, are ready to save.").arg(result.best.step);
    } else {
        text += tr("No step lowered the loss.");
    }
    text += (isHeldOut ? tr("\nHeld out, before: %1. After: %2.") : tr("\nBefore: %1. After: %2."))
                .arg(figuresOf(result.before), figuresOf(result.best));
    m_status->setMessage(
        {result.end == Distillation::End::Finished && result.best.step > 0 ? Tone::Good : Tone::Warning,
         text});
}

void VerifyView::addRemarks(const Diagnostics &diagnostics)
{
    const QString leads[] = {tr("Problem: "), tr("Warning: "), tr("Note: ")};
    QStringList lines;
    for (const Diagnostic &diagnostic : diagnostics)
        lines << leads[static_cast<int>(diagnostic.severity)] + displayText(diagnostic.message);
    if (lines.isEmpty())
        return;
    m_remarks->appendPlainText(lines.join('\n'));
    m_remarks->moveCursor(QTextCursor::Start);
    m_remarks->show();
}

void VerifyView::markStale()
{
    m_isStale = true;
    if (!m_verdict.isEmpty())
        m_status->setMessage({Tone::Plain, tr("Before the last change: ") + m_verdict});
}

void VerifyView::updateControls()
{
    for (QPushButton *button : std::as_const(m_starters))
        button->setEnabled(!isRunning());
    m_stopButton->setEnabled(isRunning() && !m_runner.wasAskedToStop());
    m_saveButton->setEnabled(m_trained && !isRunning());
    m_progress->setVisible(isRunning());
}

} // namespace tensorgraft
