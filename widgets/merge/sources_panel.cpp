#include "widgets/merge/sources_panel.h"

#include "widgets/common/actions.h"
#include "widgets/common/plain_text.h"
#include "widgets/document/file_name.h"
#include "widgets/merge/edit_or_ask.h"
#include "widgets/merge/live_edit.h"
#include "widgets/merge/merge_form.h"
#include "widgets/merge/number_slider.h"
#include "widgets/plots/elided_label.h"

#include <QBoxLayout>
#include <QGridLayout>
#include <QMenu>
#include <QPushButton>
#include <QToolButton>

namespace tensorgraft {

SourcesPanel::SourcesPanel(Document &document, const QList<QAction *> &adders, QWidget *parent)
    : QScrollArea(parent), m_document(document), m_edits(new LiveEdit(document, this)),
      m_list(new QVBoxLayout),
      m_hint(faintLabel(tr("Add a LoRA adapter to fold it in, or further models to merge them with this one. "
                           "You can also drop them on the tree."))),
      m_form(new MergeForm(document, *m_edits))
{
    auto *add = new QPushButton(tr("Add"));
    add->setMenu(new QMenu(add));
    add->menu()->addActions(adders);
    m_hint->setWordWrap(true);
    m_list->setSpacing(2);
    auto *content = new QWidget;
    auto *layout = new QVBoxLayout(content);
    layout->addLayout(m_list);
    layout->addWidget(add, 0, Qt::AlignLeft);
    layout->addWidget(m_hint);
    layout->addWidget(m_form);
    layout->addStretch();
    setWidget(content);
    setWidgetResizable(true);
    setFrameShape(NoFrame);
    setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    m_form->hide();
    // Also after an edit that failed, which leaves the mapping as it was.
    connect(&document, &Document::busyChanged, this, &SourcesPanel::showMapping);
}

void SourcesPanel::showMapping()
{
    if (m_edits->isAhead() || !m_document.mapping())
        return;
    const PlanRequest &request = m_document.mapping()->request;
    listSources();
    const std::vector<double> strengths = strengthsOf(request);
    for (std::size_t at = 0; at < m_strengths.size(); ++at)
        m_strengths[at]->setValue(strengths.at(at));
    m_hint->setVisible(request.sources.size() == 1);
    if (areModels(request.sources))
        m_form->showMapping();
    m_form->setVisible(areModels(request.sources));
}

void SourcesPanel::listSources()
{
    QStringList paths;
    for (const PlanSource &source : m_document.mapping()->request.sources)
        paths << QString::fromStdString(source.checkpoint->path());
    if (std::exchange(m_listed, paths) == paths)
        return;
    m_strengths.clear();
    while (const QLayoutItem *item = m_list->takeAt(0)) {
        delete item->widget();
        delete item;
    }
    for (qsizetype position = 0; position < paths.size(); ++position)
        m_list->addWidget(makeRow(position));
}

QWidget *SourcesPanel::makeRow(std::size_t position)
{
    const PlanSource &source = m_document.mapping()->request.sources.at(position);
    const QString name = fileNameOf(*source.checkpoint);
    const bool isAdapter = position > 0 && source.prefix.empty();
    auto *row = new QWidget;
    auto *layout = new QGridLayout(row);
    layout->setContentsMargins({});
    layout->setVerticalSpacing(0);
    layout->setColumnStretch(1, 1);
    layout->setColumnMinimumWidth(
        0, fontMetrics().horizontalAdvance(source.prefix.empty() ? tr("Strength") : "m00"));
    layout->setRowMinimumHeight(0, fontMetrics().height() + 8);
    auto *file = new ElidedLabel(ElidedLabel::Look::Title);
    file->setText(name);
    layout->addWidget(faintLabel(isAdapter               ? tr("Adapter")
                                 : source.prefix.empty() ? tr("Base")
                                                         : displayText(source.prefix)),
                      0, 0);
    layout->addWidget(file, 0, 1);
    row->setToolTip(plainToolTip(displayText(source.checkpoint->path())));
    if (position == 0)
        return row;

    const QString title = tr("Remove %1").arg(name);
    const auto remove = [this, title, file = source.checkpoint] {
        // By the file, since another removal may still be on its way.
        editOrAsk(m_document, *this, title, [file](const PlanRequest &request, merging::MergeWriter &writer) {
            const auto found = std::ranges::find(request.sources, file, &PlanSource::checkpoint);
            return found == request.sources.end()
                       ? request
                       : removeSource(request, found - request.sources.begin(), writer);
        });
    };
    layout->addWidget(buttonFor(makeAction(row, withoutMnemonics(title), {}, remove, "close")), 0, 2);
    if (isAdapter) {
        auto *strength = m_strengths.emplace_back(new NumberSlider(tr("Strength of %1").arg(name), false));
        layout->addWidget(faintLabel(tr("Strength")), 1, 0);
        layout->addWidget(strength, 1, 1, 1, 2);
        connect(strength, &NumberSlider::moved, this, [this, strength, position] {
            m_edits->submit(
                tr("Set Strength"),
                [position, value = strength->value()](const PlanRequest &request) {
                    return setStrength(request, position - 1, value);
                },
                strength->isDragging());
        });
    }
    return row;
}

} // namespace tensorgraft
