#pragma once

#include "widgets/document/mapped_plan.h"

#include <QWidget>

class QLabel;
class QPushButton;

namespace tensorgraft {

class Document;
class NumberSlider;

/// Asks what to do with adapters or a model that were dropped on an open source.
class SourceOffer : public QWidget {
    Q_OBJECT

public:
    explicit SourceOffer(Document &document, QWidget *parent = nullptr);

    void offer(const std::vector<PlanSource> &sources, bool areAdapters);
    /// In one undo step. It asks only where rules of the user's would go.
    void add(const std::vector<PlanSource> &sources, double strength = 1);

signals:
    void added();
    void openRequested(const QStringList &paths, Side side);

protected:
    void paintEvent(QPaintEvent *event) override;
    void keyPressEvent(QKeyEvent *event) override;

private:
    std::vector<PlanSource> take();

    Document &m_document;
    QLabel *m_question;
    QLabel *m_strengthLabel;
    NumberSlider *m_strength;
    QPushButton *m_merge;
    QPushButton *m_asTarget;
    QPushButton *m_byItself;
    std::vector<PlanSource> m_offered;
};

} // namespace tensorgraft
