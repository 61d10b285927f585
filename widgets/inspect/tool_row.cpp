#include "widgets/inspect/tool_row.h"

#include <QEvent>
#include <QGridLayout>

namespace tensorgraft {

ToolRow::ToolRow(QWidget *tabs, QWidget *controls, QWidget *buttons)
    : m_tabs(tabs), m_controls(controls), m_buttons(buttons), m_grid(new QGridLayout(this))
{
    // The controls never widen the window.
    controls->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
    m_grid->setContentsMargins({});
    m_grid->setVerticalSpacing(2);
    m_grid->addWidget(tabs, 0, 0);
    m_grid->addWidget(controls, 0, 1);
    m_grid->addWidget(buttons, 0, 2);
    m_grid->setColumnStretch(1, 1);
}

bool ToolRow::event(QEvent *event)
{
    if (event->type() == QEvent::Resize || event->type() == QEvent::LayoutRequest) {
        const int needed = m_tabs->sizeHint().width() + m_controls->sizeHint().width() +
                           m_buttons->sizeHint().width() + 2 * m_grid->horizontalSpacing();
        if (const bool wraps = needed > width(); wraps != m_isWrapped) {
            m_isWrapped = wraps;
            m_grid->removeWidget(m_controls);
            m_grid->addWidget(m_controls, wraps ? 1 : 0, wraps ? 0 : 1, 1, wraps ? 3 : 1);
        }
    }
    return QWidget::event(event);
}

} // namespace tensorgraft
