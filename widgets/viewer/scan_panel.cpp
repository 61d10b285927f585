#include "widgets/viewer/scan_panel.h"

#include "core/jobs/scan.h"
#include "widgets/common/freed_on_worker.h"
#include "widgets/common/plain_text.h"
#include "widgets/common/progress_meter.h"
#include "widgets/common/row_list.h"
#include "widgets/document/document.h"
#include "widgets/map/filter_bar.h"
#include "widgets/map/key_view.h"
#include "widgets/map/map_view.h"
#include "widgets/map/status_style.h"

#include <QAction>
#include <QBoxLayout>
#include <QKeyEvent>

namespace tensorgraft {
namespace {

using Tone = Message::Tone;
using Kind = jobs::Suspect::Kind;
using ResultPtr = std::shared_ptr<const jobs::ScanResult>;

/// Each selected row costs the tree a search.
constexpr std::size_t mostSelected = 250;
constexpr std::size_t mostListed = 2000;

bool isBroken(Kind kind)
{
    return kind <= Kind::Infinity;
}

QString summaryOf(const jobs::ScanResult &result)
{
    const auto countOfKind = [&](Kind kind) {
        return std::ranges::count(result.suspects, kind, &jobs::Suspect::kind);
    };
    QStringList parts;
    for (const auto &[kind, text] : {std::pair(Kind::NaN, ScanPanel::tr("%1 with NaN")),
                                     std::pair(Kind::Infinity, ScanPanel::tr("%1 with infinities")),
                                     std::pair(Kind::Zeros, ScanPanel::tr("%1 all zero")),
                                     std::pair(Kind::Constant, ScanPanel::tr("%1 constant"))}) {
        if (const auto count = countOfKind(kind); count > 0)
            parts << text.arg(count);
    }
    QString text =
        ScanPanel::tr("Scanned %1: %2.")
            .arg(countOf(result.scanned, "tensor"),
                 parts.isEmpty() ? ScanPanel::tr("no NaN, no infinity, and none is dead") : parts.join(", "));
    if (result.unread > 0)
        text += ScanPanel::tr(" Without values to read: %1.").arg(countOf(result.unread, "tensor"));
    if (result.suspects.size() > mostListed)
        text += ScanPanel::tr(" The first %1 are listed.").arg(mostListed);
    if (!result.diagnostics.empty())
        text += ' ' + asSentence(ScanPanel::tr("Noticed"),
                                 QString::fromStdString(result.diagnostics.front().message));
    return text;
}

} // namespace

ScanPanel::ScanPanel(Document &document, MapView &map)
    : m_document(document), m_map(map), m_status(new MessageBar(tr("Scan status"))),
      m_progress(new ProgressMeter(tr("Scan progress"))), m_list(new RowList(tr("Scan results"), 1))
{
    m_progress->makeThin();
    m_list->setSelectionMode(QAbstractItemView::ExtendedSelection);
    setMinimumWidth(280);
    auto *layout = new QVBoxLayout(this);
    layout->setContentsMargins({});
    layout->setSpacing(0);
    layout->addWidget(m_status);
    layout->addWidget(m_progress);
    layout->addWidget(m_list, 1);
    hide();

    connect(&m_runner, &JobRunner::progressed, m_progress, &ProgressMeter::setProgress);
    connect(&m_runner, &JobRunner::runningChanged, m_progress, &QWidget::setVisible);
    connect(m_list->selectionModel(), &QItemSelectionModel::selectionChanged, this, &ScanPanel::selectInTree);
    connect(&document, &Document::opening, this, &ScanPanel::dismiss);
    connect(&document, &Document::mappingChanged, this, &ScanPanel::showResult);
}

void ScanPanel::scan()
{
    const MappedPlanPtr mapping = m_document.mapping();
    m_result.reset();
    m_scannedText = mapping->request.recipe.text;
    m_list->setRows(0, {});
    m_progress->setProgress(0, 1);
    m_status->setMessage({Tone::Plain, tr("Reading every value…"), {{tr("Cancel"), [this] { dismiss(); }}}});
    parentWidget()->show();
    show();
    m_list->setFocus();
    m_runner.start(
        [mapping, device = m_document.device()](Context context) {
            context.device = device;
            return ResultPtr(freedOnWorker<jobs::ScanResult>(jobs::run(jobs::ScanRequest{mapping}, context)));
        },
        [this](const Outcome<ResultPtr> &outcome) {
            if (!outcome.value) {
                m_status->setMessage({Tone::Error,
                                      asSentence(tr("The scan failed"), outcome.error),
                                      {{tr("Close"), [this] { dismiss(); }}}});
                return;
            }
            m_result = *outcome.value;
            m_list->setRows(static_cast<int>(std::min(m_result->suspects.size(), mostListed)),
                            [result = m_result](int row) {
                                const jobs::Suspect &suspect = result->suspects[row];
                                return RowList::Row{
                                    glyphOf(isBroken(suspect.kind) ? Status::Mismatch : Status::Missing),
                                    displayText(suspect.key), displayText(suspect.description)};
                            });
            showResult();
        });
}

void ScanPanel::showResult()
{
    if (!m_result || !m_document.mapping())
        return;
    const std::vector<jobs::Suspect> &suspects = m_result->suspects;
    Message message{!m_result->ok() || (!suspects.empty() && isBroken(suspects.front().kind)) ? Tone::Error
                    : suspects.empty() && m_result->unread == 0                               ? Tone::Good
                                                                                              : Tone::Warning,
                    summaryOf(*m_result)};
    if (m_document.mapping()->request.recipe.text != m_scannedText)
        message = {Tone::Plain, tr("From before the last edit."), {{tr("Scan Again"), [this] { scan(); }}}};
    message.choices.push_back({tr("Close"), [this] { dismiss(); }});
    m_status->setMessage(message);
}

void ScanPanel::selectInTree()
{
    const std::vector<int> rows = m_list->selectedRows();
    if (!m_result || rows.empty() || !m_document.mapping())
        return;
    KeyView &view = m_map.view(Side::Target);
    const KeyTree &tree = view.keys().tree();
    std::vector<int> ids;
    for (const int row : rows) {
        const jobs::Suspect &suspect = m_result->suspects[row];
        const int id = tree.findLike({suspect.key, KeyNode::Kind::Tensor,
                                      suspect.isInRoot ? KeyNode::Section::Root : KeyNode::Section::Outside});
        if (id > 0)
            ids.push_back(id);
    }
    if (ids.empty()) {
        m_map.setNews({Tone::Plain, tr("An edit has renamed or deleted it since the scan.")});
        return;
    }
    // A folded row would stand for the layers that are sound too.
    if (const KeyFilter &filter = view.keys().filter(); filter.narrows() || filter.folds()) {
        auto *filters = m_map.findChild<FilterBar *>();
        filters->foldAction()->setChecked(false);
        filters->clear();
    }
    view.select(ids.front());
    QItemSelection selection;
    for (const int id : std::span(ids).first(std::min(ids.size(), mostSelected))) {
        const QModelIndex index = view.keys().indexOf(id);
        selection.select(index, index.siblingAtColumn(KeyModel::ColumnCount - 1));
    }
    view.selectionModel()->select(selection, QItemSelectionModel::Select);
    if (ids.size() > mostSelected)
        m_map.setNews({Tone::Warning, tr("Only the first %1 are selected in the tree.").arg(mostSelected)});
}

void ScanPanel::dismiss()
{
    m_runner.cancel();
    m_list->setRows(0, {});
    m_result.reset();
    hide();
}

void ScanPanel::keyPressEvent(QKeyEvent *event)
{
    if (event->key() == Qt::Key_Escape)
        dismiss();
    else
        QWidget::keyPressEvent(event);
}

} // namespace tensorgraft
