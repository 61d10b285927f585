#include "widgets/compare/extract_dialog.h"

#include "core/ops/low_rank.h"
#include "widgets/common/file_dialogs.h"
#include "widgets/common/message_bar.h"
#include "widgets/common/plain_text.h"
#include "widgets/common/progress_meter.h"
#include "widgets/plots/elided_label.h"

#include <QDialogButtonBox>
#include <QDir>
#include <QFormLayout>
#include <QLineEdit>
#include <QPushButton>
#include <QSpinBox>

#include <span>

namespace tensorgraft {
namespace {

using Tone = Message::Tone;
/// Empty where something stands in the folder's place, and the user has not said to replace it.
using Extracted = std::optional<jobs::LoraExtractResult>;

QLabel *labelOf(const PlanSource &model)
{
    auto *label = new ElidedLabel(ElidedLabel::Look::Plain);
    label->setText(displayText(model.checkpoint->path()));
    return label;
}

} // namespace

ExtractDialog::ExtractDialog(jobs::LoraExtractRequest request, std::string device, QWidget *parent)
    : QDialog(parent), m_request(std::move(request)), m_device(std::move(device)), m_rank(new QSpinBox),
      m_folder(new QLineEdit), m_progress(new ProgressMeter(tr("Progress of the extraction"))),
      m_status(new MessageBar(tr("Extraction status")))
{
    setAttribute(Qt::WA_DeleteOnClose);
    setWindowTitle(tr("Extract an Adapter"));
    resize(560, 0);
    m_rank->setAccessibleName(tr("Rank"));
    m_rank->setRange(1, maxExtractedRank);
    m_rank->setValue(static_cast<int>(m_request.rank));
    m_folder->setAccessibleName(tr("Adapter folder"));
    m_folder->setText(QDir::current().filePath("adapter"));
    auto *browse = new QPushButton(tr("Choose…"));
    browse->setAutoDefault(false);
    auto *buttons = new QDialogButtonBox(QDialogButtonBox::Close);
    m_start = buttons->addButton(tr("Extract"), QDialogButtonBox::AcceptRole);
    m_status->reserveLines(3);
    m_status->setMessage({Tone::Plain, tr("Writes a LoRA for PEFT that takes the base to the tuned model.")});
    m_progress->hide();

    auto *place = new QHBoxLayout;
    place->addWidget(m_folder, 1);
    place->addWidget(browse);
    auto *layout = new QFormLayout(this);
    layout->addRow(tr("Base (A)"), labelOf(m_request.base));
    layout->addRow(tr("Tuned (B)"), labelOf(m_request.tuned));
    layout->addRow(tr("Rank"), m_rank);
    layout->addRow(tr("Folder"), place);
    layout->addRow(m_status);
    layout->addRow(m_progress);
    layout->addRow(buttons);
    m_folder->selectAll();
    m_folder->setFocus();

    connect(browse, &QPushButton::clicked, this, [this] {
        chooseCheckpoint(this, tr("The Adapter's Folder"), true,
                         [this](const QString &path) { m_folder->setText(path); });
    });
    connect(buttons, &QDialogButtonBox::accepted, this, [this] { start(false); });
    connect(buttons, &QDialogButtonBox::rejected, this, &QDialog::reject);
    // An answer was about the folder that the question named.
    connect(m_folder, &QLineEdit::textChanged, this, [this] {
        m_status->setMessage({});
        m_start->setEnabled(!m_runner.isRunning() && !m_folder->text().trimmed().isEmpty());
    });
    connect(this, &QDialog::finished, &m_runner, &JobRunner::cancel);
    connect(&m_runner, &JobRunner::progressed, m_progress, &ProgressMeter::setProgress);
    connect(&m_runner, &JobRunner::runningChanged, this, [this, browse](bool isRunning) {
        m_progress->setVisible(isRunning);
        for (QWidget *widget : QList<QWidget *>{m_start, m_rank, m_folder, browse})
            widget->setEnabled(!isRunning);
    });
}

void ExtractDialog::start(bool replaces)
{
    const QString folder = withHomeExpanded(m_folder->text().trimmed());
    jobs::LoraExtractRequest request = m_request;
    request.rank = m_rank->value();
    request.how.output.path = folder.toStdString();
    m_status->setMessage({Tone::Plain, tr("Extracting…")});
    m_runner.start(
        [request, folder, replaces, device = m_device](Context context) mutable -> Extracted {
            const QDir place(folder);
            if (place.exists() && !place.isEmpty(QDir::AllEntries | QDir::Hidden | QDir::NoDotAndDotDot) &&
                !replaces)
                return std::nullopt;
            request.how.output.force = place.exists();
            context.device = device;
            return jobs::run(request, context);
        },
        [this, folder](const Outcome<Extracted> &outcome) {
            if (!outcome.value)
                m_status->setMessage({Tone::Error, asSentence(tr("Nothing was written"), outcome.error)});
            else if (*outcome.value)
                report(**outcome.value);
            else
                m_status->setMessage({Tone::Warning,
                                      tr("%1 is not empty.").arg(displayText(folder.toStdString())),
                                      {{tr("Replace"), [this] { start(true); }}}});
        });
}

void ExtractDialog::report(const jobs::LoraExtractResult &result)
{
    if (!result.ok()) {
        const auto problem = std::ranges::find_if(result.diagnostics, &Diagnostic::isProblem);
        m_status->setMessage(
            {Tone::Error, asSentence(tr("Nothing was written"), QString::fromStdString(problem->message))});
        return;
    }
    QString text =
        tr("Wrote rank %1 for %2").arg(result.rank).arg(countOf(std::ssize(result.layers), "layer"));
    if (!result.whole.empty())
        text += tr(", and %1 whole").arg(countOf(std::ssize(result.whole), "tensor"));
    text += '.';
    if (const std::optional<double> error = result.error())
        text +=
            tr(" It misses %1% of the layers' change, their rounding included.").arg(100 * *error, 0, 'f', 1);
    for (const Diagnostic &diagnostic :
         std::span(result.diagnostics).first(std::min<std::size_t>(result.diagnostics.size(), 2)))
        text += ' ' + asSentence(tr("Note"), QString::fromStdString(diagnostic.message));
    m_status->setMessage({Tone::Good, text});
}

} // namespace tensorgraft
