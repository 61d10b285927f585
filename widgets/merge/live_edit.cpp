#include "widgets/merge/live_edit.h"

namespace tensorgraft {

LiveEdit::LiveEdit(Document &document, QObject *parent) : QObject(parent), m_document(document)
{
    connect(
        &document, &Document::busyChanged, this,
        [this] {
            if (!m_document.isBusy())
                flush();
        },
        Qt::QueuedConnection);
}

void LiveEdit::submit(const QString &title, const Document::Edit &edit, bool ongoing)
{
    if (m_gesture == 0)
        m_gesture = m_document.newGesture();
    m_title = title;
    m_waiting = edit;
    if (!ongoing || !m_document.isBusy())
        flush();
    if (!ongoing)
        m_gesture = 0;
}

void LiveEdit::flush()
{
    if (m_waiting)
        m_document.editAsPartOf(m_gesture, m_title, std::exchange(m_waiting, {}));
}

} // namespace tensorgraft
