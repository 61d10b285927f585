#include "widgets/window/tool_bar.h"

#include "widgets/common/actions.h"
#include "widgets/document/document.h"
#include "widgets/window/pages.h"
#include "widgets/window/plan_summary.h"

#include <QPushButton>
#include <QToolButton>

namespace tensorgraft {

ToolBar::ToolBar(Document &document, const Actions &actions)
    : QToolBar(tr("Tools")), m_document(document), m_showMap(actions.showMap),
      m_summary(new PlanSummary(document)), m_endOfPages(addSeparator())
{
    setIconSize({16, 16});
    for (QAction *action : actions.history)
        addWidget(buttonFor(action));
    addSeparator();
    m_endOfTools = addSeparator();
    for (QAction *action : actions.edits) {
        m_editButtons << buttonFor(action, true);
        addButton(m_editButtons.last(), Shown::WithoutTarget);
    }
    addActions(actions.problems);
    auto *gap = new QWidget;
    gap->setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Preferred);
    addWidget(gap);
    addWidget(m_summary);
    QAction *convert = actions.convert;
    auto *write = new QPushButton(convert->icon(), {});
    connect(write, &QPushButton::clicked, convert, &QAction::trigger);
    connect(convert, &QAction::changed, write, [write, convert] {
        write->setText(convert->text().remove('&'));
        write->setToolTip(convert->toolTip());
    });
    addWidget(write);

    hide();
    connect(&document, &Document::mappingChanged, this,
            [this] { setVisible(m_document.mapping() != nullptr); });
}

void ToolBar::addPage(QAction *action)
{
    QAction *holder = insertWidget(m_endOfPages, buttonFor(action, true));
    connect(action, &QAction::visibleChanged, holder, [this, holder, action] {
        holder->setVisible(action->isVisible());
        if (!action->isVisible() && action->isChecked())
            m_showMap->trigger();
    });
}

void ToolBar::addTool(QAction *action, Shown shown)
{
    addButton(buttonFor(action, true), shown);
}

void ToolBar::addButton(QToolButton *button, Shown shown)
{
    QAction *holder = insertWidget(m_endOfTools, button);
    const QAction *action = button->defaultAction();
    const bool needsMap = m_editButtons.contains(button);
    const auto follow = [this, holder, action, shown, needsMap] {
        const MappedPlanPtr &mapping = m_document.mapping();
        holder->setVisible(mapping && action->isVisible() && (!needsMap || m_showMap->isChecked()) &&
                           (shown == Shown::Always || mapping->hasTarget() == (shown == Shown::WithTarget)));
    };
    connect(&m_document, &Document::mappingChanged, holder, follow);
    connect(action, &QAction::visibleChanged, holder, follow);
    connect(m_showMap, &QAction::toggled, holder, follow);
    follow();
}

void ToolBar::resizeEvent(QResizeEvent *event)
{
    QToolBar::resizeEvent(event);
    for (QToolButton *button : std::as_const(m_editButtons))
        button->setToolButtonStyle(width() < roomyWidth ? Qt::ToolButtonIconOnly
                                                        : Qt::ToolButtonTextBesideIcon);
}

} // namespace tensorgraft
