#include "widgets/convert/convert_bar.h"

#include "core/base/problem_kinds.h"
#include "core/base/text.h"
#include "core/edit/decisions.h"
#include "core/jobs/convert.h"
#include "core/jobs/device.h"
#include "core/jobs/output_kinds.h"
#include "widgets/common/freed_on_worker.h"
#include "widgets/common/plain_text.h"
#include "widgets/convert/config_changes.h"
#include "widgets/convert/output_form.h"
#include "widgets/document/document.h"

#include <QBoxLayout>
#include <QKeyEvent>
#include <QPushButton>

namespace tensorgraft {
namespace {

using Tone = Message::Tone;
using ResultPtr = std::shared_ptr<const jobs::ConvertResult>;

ResultPtr runJob(const jobs::ConvertRequest &request, const Context &context)
{
    return freedOnWorker<jobs::ConvertResult>(jobs::run(request, context));
}

/// The first of that severity, and how many follow; empty when there is none.
QString firstOf(const Diagnostics &diagnostics, Diagnostic::Severity severity, const QString &noun)
{
    const auto count = countWith(severity, diagnostics);
    if (count == 0)
        return {};
    const std::string &first = std::ranges::find(diagnostics, severity, &Diagnostic::severity)->message;
    return asSentence(countOf(count, noun) + (count > 1 ? ConvertBar::tr(", the first") : QString()),
                      QString::fromStdString(first));
}

QString bytesText(double bytes)
{
    return QString::fromStdString(formatBytes(static_cast<std::int64_t>(bytes)));
}

QString durationText(double seconds)
{
    return seconds < 90 ? ConvertBar::tr("%1 s").arg(seconds, 0, 'f', seconds < 10 ? 1 : 0)
                        : ConvertBar::tr("%1 min").arg(qRound(seconds / 60));
}

} // namespace

ConvertBar::ConvertBar(Document &document, QWidget *parent)
    : QWidget(parent), m_document(document), m_form(new OutputForm(document)),
      m_start(new QPushButton(tr("Write"))), m_cancel(new QPushButton(tr("Close"))),
      m_progress(new ProgressMeter(tr("Conversion progress"))),
      m_status(new MessageBar(tr("Conversion status"))), m_changes(new ConfigChanges)
{
    layOut();
    hide();
    const auto startAnew = [this] {
        m_showsOutcome = m_startsWhenReady = false;
        prepare();
    };
    connect(m_form, &OutputForm::changed, this, startAnew);
    connect(&document, &Document::textChanged, this, startAnew);
    connect(&document, &Document::opening, this, startAnew);
    connect(&document, &Document::busyChanged, this, &ConvertBar::prepare);
    // Enter never replaces a file: that takes the button, which then says so.
    connect(m_form, &OutputForm::entered, this, [this] {
        m_showsOutcome = false;
        m_startsWhenReady = true;
        prepare();
    });
    connect(m_start, &QPushButton::clicked, this, &ConvertBar::convert);
    connect(m_cancel, &QPushButton::clicked, this, [this] {
        if (isConverting())
            m_writer.askToStop();
        else
            hide();
    });
    connect(&m_writer, &JobRunner::progressed, this, &ConvertBar::showProgress);
}

void ConvertBar::layOut()
{
    m_progress->makeThin();
    auto *row = new QHBoxLayout;
    row->setContentsMargins(12, 5, 6, 4);
    row->setSpacing(6);
    row->addWidget(m_form, 1);
    row->addWidget(m_start, 0, Qt::AlignTop);
    row->addWidget(m_cancel, 0, Qt::AlignTop);
    auto *layout = new QVBoxLayout(this);
    layout->setContentsMargins({});
    layout->setSpacing(0);
    layout->addLayout(row);
    layout->addWidget(m_progress);
    layout->addWidget(m_status);
    layout->addWidget(m_changes);
    m_status->setMinimumHeight(fontMetrics().lineSpacing() + 10);
}

void ConvertBar::open()
{
    show();
    m_form->offerPath();
    m_showsOutcome = false;
    prepare();
}

OutputRequest ConvertBar::output() const
{
    OutputRequest output = m_form->output();
    if (m_prepared)
        output.path = m_prepared->conversion.request.path;
    return output;
}

void ConvertBar::setObjection(const QString &sentence)
{
    if (std::exchange(m_objection, sentence) == sentence)
        return;
    m_showsOutcome = m_showsOutcome && sentence.isEmpty();
    prepare();
}

void ConvertBar::keyPressEvent(QKeyEvent *event)
{
    if (event->key() == Qt::Key_Escape)
        m_cancel->click();
    else
        QWidget::keyPressEvent(event);
}

bool ConvertBar::eventFilter(QObject * /*watched*/, QEvent *event)
{
    // The window gets only the keys that no part of it has used, so clearing a selection cancels nothing.
    const bool cancels = event->type() == QEvent::KeyPress && isVisible() && isConverting() &&
                         static_cast<QKeyEvent *>(event)->key() == Qt::Key_Escape;
    if (cancels)
        m_writer.askToStop();
    return cancels;
}

void ConvertBar::prepare()
{
    m_prepared.reset();
    m_preparer.cancel();
    updateControls();
    if (isHidden() || isConverting() || m_document.isBusy() || !m_document.mapping())
        return;
    if (m_document.fault()) {
        m_status->setMessage(
            {Tone::Error, asSentence(tr("The recipe has a fault"), m_document.fault()->message)});
        return;
    }
    // The dry run may replace anything, so that it tells whether there is something to replace.
    jobs::ConvertRequest request{m_document.mapping(), m_form->output(), true};
    request.output.force = true;
    m_preparer.start(
        [request](const Context &context) mutable {
            request.output = jobs::withFolderNamed(request.output);
            return runJob(request, context);
        },
        [this](const Outcome<ResultPtr> &outcome) {
            const bool starts = std::exchange(m_startsWhenReady, false);
            m_changes->display(outcome.value ? outcome.value->get() : nullptr);
            if (outcome.value)
                showPrepared(*outcome.value);
            else if (!m_showsOutcome)
                m_status->setMessage({Tone::Error, asSentence(tr("Cannot write"), outcome.error)});
            if (starts && m_prepared && !m_prepared->replaces && m_objection.isEmpty())
                convert();
        });
}

Message ConvertBar::messageOnProblems(const Diagnostics &diagnostics)
{
    Message message{Tone::Error, firstOf(diagnostics, Diagnostic::Severity::Problem, "problem")};
    if (m_document.mapping() && m_document.mapping()->problems > 0)
        message.choices.push_back({tr("Show Problems"), [this] { emit problemsRequested(); }});
    if (const std::string &kind = diagnostics.front().kind; isAllowable(kind)) {
        const QString title = tr("Allow %1").arg(QString::fromStdString(kind));
        message.choices.push_back({title, [this, title, kind] {
                                       m_document.edit(title, [kind](const PlanRequest &request) {
                                           return allowKind(request.recipe, kind);
                                       });
                                   }});
    }
    return message;
}

void ConvertBar::showPrepared(const ResultPtr &prepared)
{
    if (!prepared->ok()) {
        m_status->setMessage(messageOnProblems(prepared->diagnostics));
        return;
    }
    m_prepared = prepared;
    updateControls();
    if (m_showsOutcome)
        return;
    const MappedPlan &mapping = *m_document.mapping();
    QStringList steps;
    for (const auto &[status, verb] :
         {std::pair(Status::Mapped, tr("copied")), std::pair(Status::Transformed, tr("transformed")),
          std::pair(Status::Ignored, tr("kept or initialised"))}) {
        if (const int count = mapping.side(Side::Target).totals[static_cast<std::size_t>(status)]; count > 0)
            steps << QString::number(count) + ' ' + verb;
    }
    if (!mapping.plan.dropped.empty())
        steps << tr("%1 dropped").arg(mapping.plan.dropped.size());
    const Conversion &conversion = prepared->conversion;
    const QString size = bytesText(static_cast<double>(conversion.tensorBytes));
    const QString planned = bytesText(static_cast<double>(mapping.outputBytes));
    QString format = displayText(prepared->formatName());
    if (!conversion.request.quantize.empty())
        format += ' ' + displayText(conversion.request.quantize);
    if (conversion.isFolder())
        format += tr(" in a model folder");
    // A format may quantise, store tied tensors once, or have no place for what is outside the root.
    if (size != planned)
        format += tr(", from the plan's %1").arg(planned);
    QString text = tr("Will write %1 as %2: %3. ").arg(size, format, steps.join(", "));
    if (prepared->replaces)
        text += tr("This replaces what is there. ");
    const QString warning = firstOf(prepared->diagnostics, Diagnostic::Severity::Warning, "warning");
    if (!m_objection.isEmpty())
        m_status->setMessage({Tone::Error, m_objection + '\n' + text + warning});
    else
        m_status->setMessage(
            {warning.isEmpty() && !prepared->replaces ? Tone::Plain : Tone::Warning, text + warning});
}

void ConvertBar::convert()
{
    // A file that has appeared since the dry run is safe.
    jobs::ConvertRequest request{m_document.mapping(), m_prepared->conversion.request};
    request.output.force = m_prepared->replaces;
    const std::int64_t bytes = m_prepared->conversion.tensorBytes;
    m_deviceInUse.clear();
    m_clock.start();
    m_writer.start(
        [this, request, device = m_document.device()](Context context) {
            context.device = device;
            JobRunner::post(context, [this, name = jobs::deviceFor(request.planned->request.recipe, device)] {
                m_deviceInUse = name == "cpu" ? "CPU" : QString::fromStdString(name);
            });
            return runJob(request, context);
        },
        [this](const Outcome<ResultPtr> &outcome) {
            if (!outcome.value) {
                finish(m_writer.wasAskedToStop()
                           ? Message{Tone::Warning, tr("Cancelled. The output was left as it was.")}
                           : Message{Tone::Error, asSentence(tr("Writing failed"), outcome.error)});
                return;
            }
            const jobs::ConvertResult &result = **outcome.value;
            if (!result.ok()) {
                Message message = messageOnProblems(result.diagnostics);
                message.text.prepend(tr("Nothing was written. "));
                finish(message);
                return;
            }
            emit written(result.planned->request.recipe.text);
            const QString warning = firstOf(result.diagnostics, Diagnostic::Severity::Warning, "warning");
            finish({warning.isEmpty() ? Tone::Good : Tone::Warning,
                    tr("Wrote %1 to %2 in %3, on %4. ")
                            .arg(bytesText(static_cast<double>(result.conversion.tensorBytes)),
                                 displayText(result.conversion.request.path),
                                 durationText(static_cast<double>(m_clock.elapsed()) / 1000), m_deviceInUse) +
                        warning});
        });
    window()->installEventFilter(this);
    // The form is about to be disabled, and would hand the focus to whatever comes next.
    if (isAncestorOf(window()->focusWidget()))
        m_cancel->setFocus();
    showProgress(0, bytes);
    updateControls();
}

void ConvertBar::showProgress(qint64 done, qint64 total)
{
    const auto written = static_cast<double>(done);
    const auto all = static_cast<double>(total);
    m_progress->setProgress(done, total);
    QStringList parts{tr("Writing: %1 of %2").arg(bytesText(written), bytesText(all))};
    if (done > 0) {
        const double speed = written * 1000 / static_cast<double>(std::max<qint64>(m_clock.elapsed(), 1));
        parts << tr("%1/s").arg(bytesText(speed)) << tr("%1 left").arg(durationText((all - written) / speed))
              << m_deviceInUse;
    }
    m_status->setMessage({Tone::Plain, parts.join(" · ")});
}

void ConvertBar::finish(const Message &message)
{
    window()->removeEventFilter(this);
    m_showsOutcome = true;
    m_status->setMessage(message);
    prepare();
}

void ConvertBar::updateControls()
{
    m_form->setEnabled(!isConverting());
    m_progress->setVisible(isConverting());
    m_start->setEnabled(m_prepared && !isConverting());
    if (m_prepared)
        m_start->setText(!m_objection.isEmpty() ? tr("Convert Anyway")
                         : m_prepared->replaces ? tr("Replace")
                                                : tr("Write"));
    m_cancel->setText(isConverting() ? tr("Cancel") : tr("Close"));
}

} // namespace tensorgraft
