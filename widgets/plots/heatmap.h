#pragma once

#include "widgets/plots/surface.h"

#include <QWidget>

namespace tensorgraft {

/// Draws what it is given, with a colour bar. It reads nothing.
class Heatmap : public QWidget {
    Q_OBJECT

public:
    struct Cell {
        std::int64_t row;
        std::int64_t column;
    };

    explicit Heatmap(QWidget *parent = nullptr);

    void setDrawing(std::shared_ptr<const Drawing> drawing);
    /// Null while there is a message instead.
    const std::shared_ptr<const Drawing> &drawing() const;
    void showMessage(const QString &message);
    QString message() const;

    /// A range with both signs is centred on zero.
    void setRange(ValueRange range);
    ValueRange range() const;

    /// The part that is shown, where the whole is the unit square. Points below are in the same units.
    QRectF view() const;
    void setView(const QRectF &view);
    Region visibleRegion() const;
    std::optional<Cell> cellAt(const QPointF &point) const;

signals:
    /// By the user.
    void viewMoved();
    void resized();
    void pointed(const QPointF &point);
    void pointerLeft();
    void activated(const QPointF &point);

private:
    class Canvas;
    Canvas *m_canvas;
};

} // namespace tensorgraft
