#pragma once

#include <QTimer>
#include <QToolButton>

namespace tensorgraft {

class Document;

/// The plan in a few words: its problems, or the size of what is ready to be written.
class PlanSummary : public QToolButton {
public:
    explicit PlanSummary(Document &document, QWidget *parent = nullptr);

    /// Stands in the place of "Ready" until it is empty again.
    void setObjection(const QString &brief);

private:
    void summarise();

    Document &m_document;
    QString m_objection;
    QTimer m_patience;
};

} // namespace tensorgraft
