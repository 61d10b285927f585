#include "widgets/convert/convert_bar.h"

#include "core/base/problem_kinds.h"
#include "core/base/text.h"
#include "core/edit/decisions.h"
#include "core/jobs/convert.h"
#include "core/jobs/device.h"
#include "core/recipe/edit_recipe.h"
#include "widgets/common/actions.h"
#include "widgets/common/file_dialogs.h"
#include "widgets/common/freed_on_worker.h"
#include "widgets/common/plain_text.h"
#include "widgets/document/device_box.h"
#include "widgets/document/document.h"

#include <QBoxLayout>
#include <QCheckBox>
#include <QComboBox>
#include <QDir>
#include <QKeyEvent>
#include <QLabel>
#include <QLineEdit>
#include <QPushButton>
#include <QToolButton>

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
    : QWidget(parent), m_document(document), m_settings(new QWidget), m_path(new QLineEdit),
      m_dtype(new QComboBox), m_device(new QComboBox),
      m_keepRest(new QCheckBox(tr("Keep what is outside the root"))), m_start(new QPushButton(tr("Write"))),
      m_cancel(new QPushButton(tr("Close"))), m_progress(new ProgressMeter(tr("Conversion progress"))),
      m_status(new MessageBar(tr("Conversion status")))
{
    layOut();
    hide();
    const auto startAnew = [this] {
        m_showsOutcome = m_startsWhenReady = false;
        prepare();
    };
    connect(m_path, &QLineEdit::textChanged, this, startAnew);
    connect(&document, &Document::textChanged, this, startAnew);
    connect(&document, &Document::opening, this, startAnew);
    connect(&document, &Document::busyChanged, this, &ConvertBar::prepare);
    connect(&document, &Document::mappingChanged, this, &ConvertBar::showRecipe);
    // Enter never replaces a file: that takes the button, which then says so.
    connect(m_path, &QLineEdit::returnPressed, this, [this] {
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
    connect(m_dtype, &QComboBox::activated, this, [this](int index) {
        m_document.edit(tr("Set Output Dtype"),
                        [index, name = m_dtype->currentText().toStdString()](const PlanRequest &request) {
                            return index == 0 ? removeField(request.recipe, {"output", "dtype"})
                                              : setField(request.recipe, {"output", "dtype"}, name);
                        });
    });
    connect(m_keepRest, &QCheckBox::clicked, this, [this](bool keeps) {
        m_document.edit(keeps ? tr("Keep the Rest") : tr("Leave Out the Rest"),
                        [keeps](const PlanRequest &request) {
                            return keeps ? setField(request.recipe, {"output", "keep_rest"}, true)
                                         : removeField(request.recipe, {"output", "keep_rest"});
                        });
    });
    connect(&m_writer, &JobRunner::progressed, this, &ConvertBar::showProgress);
}

void ConvertBar::layOut()
{
    m_path->setAccessibleName(tr("Output path"));
    m_path->setToolTip(tr("The extension picks the format, and a last / makes a Hugging Face folder"));
    m_dtype->setAccessibleName(tr("Output dtype"));
    m_dtype->addItems({tr("unchanged"), "float32", "bfloat16", "float16"});
    m_device->setAccessibleName(tr("Device"));
    bindDeviceBox(m_device, m_document);
    m_progress->makeThin();

    auto *settings = new QHBoxLayout(m_settings);
    settings->setContentsMargins({});
    settings->addWidget(plainLabel(tr("Output")));
    settings->addWidget(m_path, 1);
    settings->addWidget(buttonFor(makeAction(this, tr("Choose Output…"), {}, [this] { browse(); }, "open")));
    settings->addWidget(m_keepRest);
    settings->addWidget(plainLabel(tr("Dtype")));
    settings->addWidget(m_dtype);
    settings->addWidget(plainLabel(tr("Device")));
    settings->addWidget(m_device);
    auto *row = new QHBoxLayout;
    row->setContentsMargins(12, 5, 6, 4);
    row->addWidget(m_settings, 1);
    row->addWidget(m_start);
    row->addWidget(m_cancel);
    auto *layout = new QVBoxLayout(this);
    layout->setContentsMargins({});
    layout->setSpacing(0);
    layout->addLayout(row);
    layout->addWidget(m_progress);
    layout->addWidget(m_status);
    m_status->setMinimumHeight(fontMetrics().lineSpacing() + 10);
}

void ConvertBar::open()
{
    if (m_path->text().isEmpty()) {
        const QFileInfo source(m_document.path(Side::Source));
        const bool isEditing = m_document.path(Side::Target).isEmpty();
        const QString name = source.completeBaseName() + (isEditing ? "-edited" : "-converted");
        m_path->setText(QDir::current().filePath(
            name + outputExtensionFor(m_document.path(isEditing ? Side::Source : Side::Target))));
    }
    show();
    m_path->setFocus();
    m_path->selectAll();
    m_showsOutcome = false;
    prepare();
}

QString ConvertBar::outputPath() const
{
    const QString path = m_path->text().isEmpty() ? "output.safetensors" : withHomeExpanded(m_path->text());
    return QDir::isAbsolutePath(path) ? path : QDir::currentPath() + '/' + path;
}

void ConvertBar::keyPressEvent(QKeyEvent *event)
{
    if (event->key() == Qt::Key_Escape && !isConverting())
        hide();
    else
        QWidget::keyPressEvent(event);
}

void ConvertBar::showRecipe()
{
    const MappedPlanPtr &mapping = m_document.mapping();
    if (!mapping)
        return;
    const Plan &plan = mapping->plan;
    const Value &dtype = mapping->request.recipe.output.dtype.value;
    const QString name = dtype.isText() ? displayText(dtype.asText()) : m_dtype->itemText(0);
    if (m_dtype->findText(name) < 0)
        m_dtype->addItem(name);
    m_dtype->setCurrentText(name);
    m_keepRest->setChecked(plan.output.keepRest);
    m_keepRest->setVisible(!plan.target && plan.source.root() != wholeFile);
}

void ConvertBar::browse()
{
    chooseOutput(this, tr("Output"), outputPath(), false,
                 [this](const QString &path) { m_path->setText(path); });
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
    const jobs::ConvertRequest request{m_document.mapping(), {outputPath().toStdString(), true}, true};
    m_preparer.start([request](const Context &context) { return runJob(request, context); },
                     [this](const Outcome<ResultPtr> &outcome) {
                         const bool starts = std::exchange(m_startsWhenReady, false);
                         if (outcome.value)
                             showPrepared(*outcome.value);
                         else if (!m_showsOutcome)
                             m_status->setMessage(
                                 {Tone::Error, asSentence(tr("Cannot write"), outcome.error)});
                         if (starts && m_prepared && !m_prepared->replaces)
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
    QString text = tr("Will write %1 as %2: %3. ")
                       .arg(bytesText(static_cast<double>(prepared->conversion.tensorBytes)),
                            displayText(prepared->formatName()), steps.join(", "));
    if (prepared->replaces)
        text += tr("This replaces what is there. ");
    const QString warning = firstOf(prepared->diagnostics, Diagnostic::Severity::Warning, "warning");
    m_status->setMessage(
        {warning.isEmpty() && !prepared->replaces ? Tone::Plain : Tone::Warning, text + warning});
}

void ConvertBar::convert()
{
    // A file that has appeared since the dry run is safe.
    const jobs::ConvertRequest request{m_prepared->planned,
                                       {m_prepared->conversion.request.path, m_prepared->replaces}};
    const std::int64_t bytes = m_prepared->conversion.tensorBytes;
    m_deviceInUse.clear();
    m_clock.start();
    m_writer.start(
        [this, request, device = m_document.device()](Context context) {
            context.device = device;
            m_writer.post(context, [this, name = jobs::deviceFor(request.planned->request.recipe, device)] {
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
            const QString warning = firstOf(result.diagnostics, Diagnostic::Severity::Warning, "warning");
            finish({warning.isEmpty() ? Tone::Good : Tone::Warning,
                    tr("Wrote %1 to %2 in %3, on %4. ")
                            .arg(bytesText(static_cast<double>(result.conversion.tensorBytes)),
                                 displayText(result.conversion.request.path),
                                 durationText(static_cast<double>(m_clock.elapsed()) / 1000), m_deviceInUse) +
                        warning});
        });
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
    m_showsOutcome = true;
    m_status->setMessage(message);
    prepare();
}

void ConvertBar::updateControls()
{
    m_settings->setEnabled(!isConverting());
    m_progress->setVisible(isConverting());
    m_start->setEnabled(m_prepared && !isConverting());
    if (m_prepared)
        m_start->setText(m_prepared->replaces ? tr("Replace") : tr("Write"));
    m_cancel->setText(isConverting() ? tr("Cancel") : tr("Close"));
}

} // namespace tensorgraft
