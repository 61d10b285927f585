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
    const auto warnings = countWith(Diagnostic::Severity::Warning, mapping->diagnostics);
    setIcon(glyphOf(warnings > 0 ? Status::Unused : Status::Mapped));
    setText(
        tr("Ready: %1, %2")
            .arg(countOf(mapping->outputTensors, "tensor"), displayText(formatBytes(mapping->outputBytes))) +
        (warnings > 0 ? ", " + countOf(warnings, "warning") : QString()));
}

} // namespace tensorgraft
