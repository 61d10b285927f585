#pragma once

#include "widgets/prove/prover.h"

#include <QWidget>

class QToolButton;

namespace tensorgraft {

/// The error of each layer, in the order in which they run. A click or an arrow key picks one.
class ErrorPlot : public QWidget {
    Q_OBJECT

public:
    explicit ErrorPlot(QWidget *parent = nullptr);

    /// May be null. One that is out of date is drawn faintly.
    void display(const ReviewPtr &review, bool isCurrent);
    /// -1 for none. Emits nothing.
    void mark(int layer);

    QSize sizeHint() const override { return {360, 200}; }
    QSize minimumSizeHint() const override { return {220, 110}; }

signals:
    /// A position in the review's layers.
    void picked(int layer);

protected:
    bool event(QEvent *event) override;
    void paintEvent(QPaintEvent *event) override;
    void resizeEvent(QResizeEvent *event) override;
    void mousePressEvent(QMouseEvent *event) override;
    void keyPressEvent(QKeyEvent *event) override;

private:
    int count() const;
    QRectF area() const;
    double heightOf(double error) const;
    QPointF pointOf(int layer) const;
    int layerAt(const QPointF &position) const;
    void placeFlag();
    void paintAxes(QPainter &painter) const;

    ReviewPtr m_review;
    bool m_isCurrent = false;
    int m_marked = -1;
    QToolButton *m_flag;
};

} // namespace tensorgraft
