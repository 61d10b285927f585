#include "widgets/window/plan_summary.h"

#include "core/base/text.h"
#include "widgets/common/plain_text.h"
#include "widgets/document/document.h"
#include "widgets/map/status_style.h"

namespace tensorgraft {

PlanSummary::PlanSummary(Document &document, QWidget *parent) : QToolButton(parent), m_document(document)
{
    constexpr int patienceMs = 200;
    setAccessibleName(tr("Plan"));
    setToolTip(tr("Show the problems and warnings"));
    setAutoRaise(true);
    setToolButtonStyle(Qt::ToolButtonTextBesideIcon);
    m_patience.setSingleShot(true);
    m_patience.setInterval(patienceMs);
    connect(&m_patience, &QTimer::timeout, this, [this] {
        setIcon(glyphOf(Status::None));
        setText(tr("Planning…"));
    });
    connect(&document, &Document::busyChanged, this, [this](bool busy) {
        if (busy) {
            m_patience.start();
        } else {
            m_patience.stop();
            summarise();
        }
    });
}

void PlanSummary::setObjection(const QString &brief)
{
    if (std::exchange(m_objection, brief) != brief && !m_document.isBusy())
        summarise();
}

void PlanSummary::summarise()
{
    const MappedPlanPtr &mapping = m_document.mapping();
    if (!mapping)
        return;
    if (m_document.fault() || mapping->problems > 0) {
        setIcon(glyphOf(Status::Mismatch));
        setText(m_document.fault() ? tr("The recipe has a fault") : countOf(mapping->problems, "problem"));
        return;
    }
    if (!m_objection.isEmpty()) {
        setIcon(glyphOf(Status::Mismatch));
        setText(m_objection);
        return;
    }
    const auto warnings = countWith(Diagnostic::Severity::Warning, mapping->diagnostics);
    setIcon(glyphOf(warnings > 0 ? Status::Unused : Status::Mapped));
    const std::vector<RowSize> &sizes = mapping->side(Side::Target).sizes;
    QString content = countOf(mapping->outputTensors, "tensor");
    if (!sizes.empty())
        content =
            tr("%1 parameters in %2").arg(displayText(formatParameters(sizes.front().parameters)), content);
    const std::int64_t bytes = sizes.empty() ? mapping->outputBytes : sizes.front().bytes;
    setText(tr("Ready: %1, %2").arg(content, displayText(formatBytes(bytes))) +
            (warnings > 0 ? ", " + countOf(warnings, "warning") : QString()));
}

} // namespace tensorgraft
