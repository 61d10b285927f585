#pragma once

#include <QWidget>

namespace tensorgraft {

/// A few curves on one pair of axes. Zooming in fits the vertical axis to what is in sight.
class LinePlot : public QWidget {
public:
    enum class Scale { Linear, Logarithmic };

    struct Curve {
        QString name;
        /// By rising x. What is not finite leaves a gap.
        QList<QPointF> points;
    };

    LinePlot(const QString &name, const QString &xLabel, Scale scale, QWidget *parent = nullptr);

    /// The x axis runs from 0 to `lastX`.
    void display(const QList<Curve> &curves, double lastX);
    /// In place of the curves.
    void setMessage(const QString &message);
    const QList<Curve> &curves() const { return m_curves; }

private:
    class Canvas;

    QList<Curve> m_curves;
    Canvas *m_canvas;
};

} // namespace tensorgraft
