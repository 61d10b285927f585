#pragma once

#include <QWidget>

#include <optional>

namespace tensorgraft {

/// A value over a model's layers, by points at even steps that are dragged up and down or moved by the arrow
/// keys.
class CurveEditor : public QWidget {
    Q_OBJECT

public:
    using Curve = std::vector<double>;

    explicit CurveEditor(QWidget *parent = nullptr);

    /// `others` are drawn faintly. A share stays between 0 and 1.
    void display(Curve curve, std::vector<Curve> others, std::int64_t layers, bool isShare);
    void markLayer(std::optional<std::int64_t> layer);
    const Curve &curve() const { return m_curve; }
    bool isDragging() const { return m_isDragging; }
    QPointF placeOf(std::size_t point, double value) const;

    QSize sizeHint() const override { return {280, 150}; }
    QSize minimumSizeHint() const override { return {160, 110}; }

signals:
    /// At each step of a drag, and once more when isDragging() no longer holds.
    void moved();

protected:
    void paintEvent(QPaintEvent *event) override;
    void mousePressEvent(QMouseEvent *event) override;
    void mouseMoveEvent(QMouseEvent *event) override;
    void mouseReleaseEvent(QMouseEvent *event) override;
    void keyPressEvent(QKeyEvent *event) override;

private:
    QRectF plot() const;
    QPointF placeAt(double depth, double value) const;
    QPolygonF lineOf(const Curve &curve) const;
    std::size_t pointNear(double x) const;
    void movePoint(double value);
    void paintAxes(QPainter &painter) const;

    Curve m_curve;
    std::vector<Curve> m_others;
    std::int64_t m_layers = 0;
    std::optional<std::int64_t> m_marked;
    double m_bottom = 0;
    double m_top = 1;
    bool m_isShare = true;
    std::size_t m_current = 0;
    bool m_isDragging = false;
};

/// `depth` goes from 0 at the first layer to 1 at the last.
double valueAt(const CurveEditor::Curve &curve, double depth);
/// With that many points, which lie on the curve.
CurveEditor::Curve resampled(const CurveEditor::Curve &curve, std::size_t points);

} // namespace tensorgraft
