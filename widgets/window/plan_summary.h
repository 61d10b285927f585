#pragma once

#include <QTimer>
#include <QToolButton>

namespace tensorgraft {

class Document;

/// The plan in a few words: its problems, or the size of what is ready to be written.
class PlanSummary : public QToolButton {
public:
    explicit PlanSummary(Document &document, QWidget *parent = nullptr);

private:
    void summarise();

    Document &m_document;
    QTimer m_patience;
};

} // namespace tensorgraft
