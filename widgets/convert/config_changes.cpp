#include "widgets/convert/config_changes.h"

#include "core/jobs/convert.h"
#include "core/jobs/output_kinds.h"
#include "widgets/common/plain_text.h"

#include <QLabel>

namespace tensorgraft {
namespace {

constexpr qsizetype linesInSight = 4;
constexpr qsizetype mostLines = 200;
constexpr int margin = 3;

QStringList linesFor(const jobs::ConvertResult &prepared)
{
    QStringList lines;
    for (const Diagnostic &diagnostic : prepared.diagnostics) {
        if (diagnostic.kind == "config" && diagnostic.severity == Diagnostic::Severity::Note)
            lines << displayText(diagnostic.message);
    }
    if (lines.size() > mostLines)
        return lines.mid(0, mostLines) << ConfigChanges::tr("and %1 more").arg(lines.size() - mostLines);
    for (const FolderFile &file : prepared.conversion.folder.files) {
        if (file.action == FolderFile::Action::Written && !file.path.ends_with(".index.json"))
            lines << ConfigChanges::tr("%1 is written anew").arg(displayText(file.path));
    }
    if (!prepared.ok() || !jobs::hasConfig(prepared.planned->plan))
        return lines;
    if (prepared.formatName() == "gguf")
        lines.prepend(ConfigChanges::tr("The config and the tokenizer go into the file."));
    else if (!prepared.conversion.isFolder())
        lines.prepend(ConfigChanges::tr(
            "This format holds no config. A model folder keeps it, with the model's other files."));
    else if (lines.isEmpty())
        lines << ConfigChanges::tr("The config stays as it is.");
    return lines;
}

} // namespace

ConfigChanges::ConfigChanges(QWidget *parent) : QScrollArea(parent), m_text(plainLabel())
{
    m_text->setAccessibleName(tr("Config changes"));
    m_text->setTextInteractionFlags(Qt::TextSelectableByMouse);
    m_text->setContentsMargins(12, margin, 6, margin);
    m_text->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
    setWidget(m_text);
    setWidgetResizable(true);
    setFrameShape(NoFrame);
    // The line below it, as under a message.
    setViewportMargins(0, 0, 0, 1);
    setAutoFillBackground(true);
    setBackgroundRole(QPalette::Mid);
    viewport()->setBackgroundRole(QPalette::Window);
    m_text->setBackgroundRole(QPalette::Window);
    m_text->setForegroundRole(QPalette::WindowText);
    setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    hide();
}

void ConfigChanges::display(const jobs::ConvertResult *prepared)
{
    const QStringList lines = prepared ? linesFor(*prepared) : QStringList();
    m_text->setMinimumHeight(0);
    m_text->setText(lines.mid(0, linesInSight).join('\n'));
    setFixedHeight(m_text->sizeHint().height() + 1);
    m_text->setText(lines.join('\n'));
    m_text->setMinimumHeight(m_text->sizeHint().height());
    setVisible(!lines.isEmpty());
}

} // namespace tensorgraft
