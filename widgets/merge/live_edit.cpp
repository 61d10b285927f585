#include "widgets/merge/live_edit.h"

#include "core/edit/source_edits.h"

namespace tensorgraft {
namespace {

constexpr int patienceMs = 100;

} // namespace

LiveEdit::LiveEdit(Document &document, QObject *parent) : QObject(parent), m_document(document)
{
    connect(
        &document, &Document::busyChanged, this,
        [this] {
            if (!m_document.isBusy())
                flush();
        },
        Qt::QueuedConnection);
    m_patience.setSingleShot(true);
    connect(&m_patience, &QTimer::timeout, this, [this] {
        m_isOverdue = true;
        flush();
    });
}

void LiveEdit::submit(const QString &title, const Document::Edit &edit, bool ongoing)
{
    if (m_gesture == 0)
        m_gesture = m_document.newGesture();
    m_title = title;
    m_waiting = edit;
    if (!ongoing || m_isOverdue || !m_document.isBusy())
        flush();
    if (!ongoing)
        m_gesture = 0;
}

void LiveEdit::flush()
{
    if (!m_waiting)
        return;
    m_patience.stop();
    m_isOverdue = false;
    m_document.editAsPartOf(m_gesture, m_title, std::exchange(m_waiting, {}), [this](const QString &error) {
        if (!error.isEmpty())
            emit m_document.failed(error);
        else if (areModels(m_document.sources()))
            m_patience.start(patienceMs);
    });
}

} // namespace tensorgraft
