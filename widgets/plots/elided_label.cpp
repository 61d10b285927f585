#include "widgets/plots/elided_label.h"

#include "widgets/common/plain_text.h"
#include "widgets/plots/colours.h"

#include <QEvent>
#include <QPainter>

namespace tensorgraft {

ElidedLabel::ElidedLabel(Look look, QWidget *parent) : QLabel(parent), m_look(look)
{
    setTextFormat(Qt::PlainText);
    setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
    if (look == Look::Title) {
        QFont bold;
        bold.setWeight(QFont::DemiBold);
        setFont(bold);
    }
}

bool ElidedLabel::event(QEvent *event)
{
    if (event->type() == QEvent::ToolTip)
        setToolTip(plainToolTip(text()));
    return QLabel::event(event);
}

void ElidedLabel::paintEvent(QPaintEvent * /*event*/)
{
    QPainter painter(this);
    const double faded = m_look == Look::Quiet ? 0.3 : 0;
    painter.setPen(blended(palette().color(QPalette::WindowText), palette().color(QPalette::Window), faded));
    // Keys differ at both ends.
    const Qt::TextElideMode mode = m_look == Look::Title ? Qt::ElideMiddle : Qt::ElideRight;
    painter.drawText(contentsRect(), alignment(),
                     fontMetrics().elidedText(text(), mode, contentsRect().width()));
}

} // namespace tensorgraft
