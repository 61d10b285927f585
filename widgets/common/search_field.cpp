#include "widgets/common/search_field.h"

#include "widgets/common/theme.h"

#include <QKeyEvent>

namespace tensorgraft {

SearchField::SearchField(QWidget *parent) : QLineEdit(parent)
{
    setClearButtonEnabled(true);
    addAction(themedIcon("search"), LeadingPosition);
    m_typingPause.setSingleShot(true);
    m_typingPause.setInterval(120);
    connect(this, &QLineEdit::textEdited, &m_typingPause, qOverload<>(&QTimer::start));
    connect(&m_typingPause, &QTimer::timeout, this, &SearchField::changed);
}

void SearchField::keyPressEvent(QKeyEvent *event)
{
    if (event->key() != Qt::Key_Return && event->key() != Qt::Key_Enter && event->key() != Qt::Key_Down) {
        QLineEdit::keyPressEvent(event);
        return;
    }
    if (m_typingPause.isActive()) {
        m_typingPause.stop();
        emit changed();
    }
    emit left();
}

} // namespace tensorgraft
