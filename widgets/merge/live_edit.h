#pragma once

#include "widgets/document/document.h"

#include <QTimer>

namespace tensorgraft {

/// Edits the document during a drag, as often as planning keeps up, and in one undo step. A merge of models
/// does not wait long for its plan, since its preview needs only the text.
class LiveEdit : public QObject {
public:
    explicit LiveEdit(Document &document, QObject *parent = nullptr);

    /// Takes the place of an edit that still waits. The undo step ends with the first that is not `ongoing`.
    void submit(const QString &title, const Document::Edit &edit, bool ongoing);
    /// Whether the document does not yet show what the controls do, so that they must be left alone.
    bool isAhead() const { return m_gesture != 0 || m_document.isBusy(); }

private:
    void flush();

    Document &m_document;
    QString m_title;
    Document::Edit m_waiting;
    int m_gesture = 0;
    QTimer m_patience;
    bool m_isOverdue = false;
};

} // namespace tensorgraft
