#pragma once

// Slow to compile: only the files that draw include this one.
#include <qcustomplot.h>

namespace tensorgraft {

/// A plot that follows the palette and the screen, and zooms and pans by mouse and keyboard.
class PlotCanvas : public QCustomPlot {
public:
    explicit PlotCanvas(QWidget *parent);

    /// The part that is shown, where the whole is the unit square and the top is 0.
    const QRectF &view() const { return m_view; }
    void setView(const QRectF &view);

    /// Drawn in place of the plot, unless it is empty.
    const QString &message() const { return m_message; }
    void setMessage(const QString &message);

    void redraw() { replot(rpQueuedReplot); }

protected:
    /// Sets the axes from view().
    virtual void applyView() = 0;
    virtual void applyPalette();
    /// The user zoomed or panned.
    virtual void viewMoved() = 0;
    /// How far each direction may be zoomed in; 1 keeps it whole.
    virtual QSizeF smallestView() const = 0;

    void applyPaletteTo(QCPAxis *axis);

    bool event(QEvent *event) override;
    void paintEvent(QPaintEvent *event) override;
    void wheelEvent(QWheelEvent *event) override;
    void keyPressEvent(QKeyEvent *event) override;
    void mousePressEvent(QMouseEvent *event) override;
    void mouseMoveEvent(QMouseEvent *event) override;

private:
    QPointF shareOfView(const QPointF &pixel) const;
    void zoom(double across, double down, const QPointF &fixedShare);
    void pan(const QPointF &share);

    QRectF m_view{0, 0, 1, 1};
    QPointF m_grabbed;
    QString m_message;
};

} // namespace tensorgraft
