#include "widgets/merge/curve_editor.h"

#include "widgets/common/theme.h"

#include <QMouseEvent>
#include <QPainter>

#include <cmath>

namespace tensorgraft {
namespace {

constexpr double pointRadius = 4.5;
constexpr double keyStep = 0.05;

double rounded(double value, double parts)
{
    // Adding zero turns -0 into 0.
    return std::round(value * parts) / parts + 0.0;
}

double depthOf(std::size_t point, std::size_t points)
{
    return points < 2 ? 1 : static_cast<double>(point) / static_cast<double>(points - 1);
}

} // namespace

double valueAt(const CurveEditor::Curve &curve, double depth)
{
    const double place = depth * static_cast<double>(curve.size() - 1);
    const auto below = static_cast<std::size_t>(place);
    return below + 1 >= curve.size()
               ? curve.back()
               : std::lerp(curve[below], curve[below + 1], place - static_cast<double>(below));
}

CurveEditor::Curve resampled(const CurveEditor::Curve &curve, std::size_t points)
{
    CurveEditor::Curve result;
    for (std::size_t point = 0; point < points; ++point)
        result.push_back(curve.size() == 1 ? curve[0] : rounded(valueAt(curve, depthOf(point, points)), 1e4));
    return result;
}

CurveEditor::CurveEditor(QWidget *parent) : QWidget(parent)
{
    setAccessibleName(tr("Curve"));
    setToolTip(tr("Drag a point up or down, or use the arrow keys. Weights outside the layers take the first "
                  "point's value."));
    setFocusPolicy(Qt::StrongFocus);
    setMouseTracking(true);
    setCursor(Qt::SizeVerCursor);
}

void CurveEditor::display(Curve curve, std::vector<Curve> others, std::int64_t layers, bool isShare)
{
    m_curve = std::move(curve);
    m_others = std::move(others);
    m_layers = layers;
    m_isShare = isShare;
    m_current = std::min(m_current, m_curve.size() - 1);
    m_bottom = 0;
    m_top = isShare ? 1 : 2;
    const auto widen = [this](const Curve &shown) {
        m_bottom = std::min(m_bottom, std::floor(std::ranges::min(shown)));
        m_top = std::max(m_top, std::ceil(std::ranges::max(shown)));
    };
    widen(m_curve);
    std::ranges::for_each(m_others, widen);
    update();
}

void CurveEditor::markLayer(std::optional<std::int64_t> layer)
{
    m_marked = layer;
    update();
}

QRectF CurveEditor::plot() const
{
    const int line = fontMetrics().height();
    return QRectF(rect()).adjusted(fontMetrics().horizontalAdvance("-0.5") + 8, line / 2.0 + 2, -10,
                                   -line - 8);
}

QPointF CurveEditor::placeAt(double depth, double value) const
{
    const QRectF area = plot();
    return {area.left() + depth * area.width(),
            area.bottom() - (value - m_bottom) / (m_top - m_bottom) * area.height()};
}

QPointF CurveEditor::placeOf(std::size_t point, double value) const
{
    return placeAt(depthOf(point, m_curve.size()), value);
}

QPolygonF CurveEditor::lineOf(const Curve &curve) const
{
    QPolygonF line{placeAt(0, curve.front())};
    for (std::size_t point = 0; point < curve.size(); ++point)
        line << placeAt(depthOf(point, curve.size()), curve[point]);
    return line;
}

void CurveEditor::paintAxes(QPainter &painter) const
{
    const QRectF area = plot();
    const double line = fontMetrics().height();
    painter.fillRect(area, palette().base());
    for (const double value : {m_bottom, (m_bottom + m_top) / 2, m_top}) {
        const double y = placeAt(0, value).y();
        painter.setPen(palette().mid().color());
        painter.drawLine(QLineF(area.left(), y, area.right(), y));
        painter.setPen(palette().placeholderText().color());
        painter.drawText(QRectF(0, y - line / 2, area.left() - 8, line), Qt::AlignRight,
                         QString::number(value));
    }
    const QRectF below(area.left(), area.bottom() + 6, area.width(), line);
    painter.drawText(below, Qt::AlignLeft, "0");
    painter.drawText(below, Qt::AlignHCenter, tr("layer"));
    painter.drawText(below, Qt::AlignRight, QString::number(m_layers - 1));
    if (m_marked) {
        const double x = placeAt(depthOf(*m_marked, m_layers), 0).x();
        painter.setPen(QPen(colorOf(Hue::Amber), 1.5, Qt::DashLine));
        painter.drawLine(QLineF(x, area.top(), x, area.bottom()));
    }
}

void CurveEditor::paintEvent(QPaintEvent * /*event*/)
{
    if (m_curve.empty())
        return;
    QPainter painter(this);
    painter.setOpacity(isEnabled() ? 1 : 0.4);
    paintAxes(painter);
    painter.setRenderHint(QPainter::Antialiasing);
    painter.setPen(QPen(withAlpha(colorOf(Hue::Grey), 150), 1.5));
    for (const Curve &other : m_others)
        painter.drawPolyline(lineOf(other));
    const QColor colour = colorOf(Hue::Blue);
    painter.setPen(QPen(colour, 2));
    painter.drawPolyline(lineOf(m_curve));
    const bool showsCurrent = hasFocus() || underMouse();
    for (std::size_t point = 0; point < m_curve.size(); ++point) {
        painter.setBrush(showsCurrent && point == m_current ? colour : palette().base().color());
        painter.drawEllipse(placeOf(point, m_curve[point]), pointRadius, pointRadius);
    }
    if (!showsCurrent)
        return;
    const QString text = QString::number(m_curve[m_current]);
    const QPointF place = placeOf(m_current, m_curve[m_current]);
    QRectF label(QPointF(), fontMetrics().size(0, text));
    label.moveCenter(place + QPointF(0, (place.y() < plot().center().y() ? 1 : -1) * label.height()));
    label.moveLeft(std::clamp(label.left(), plot().left() + 2,
                              std::max(plot().left() + 2, plot().right() - label.width())));
    painter.setPen(palette().text().color());
    painter.drawText(label, text);
}

std::size_t CurveEditor::pointNear(double x) const
{
    const double depth = std::clamp((x - plot().left()) / plot().width(), 0.0, 1.0);
    return std::lround(depth * static_cast<double>(m_curve.size() - 1));
}

void CurveEditor::movePoint(double value)
{
    value = rounded(m_isShare ? std::clamp(value, 0.0, 1.0) : value, 100);
    if (std::exchange(m_curve[m_current], value) != value)
        emit moved();
    update();
}

void CurveEditor::mousePressEvent(QMouseEvent *event)
{
    if (event->button() != Qt::LeftButton || m_curve.empty())
        return;
    m_current = pointNear(event->position().x());
    m_isDragging = true;
    update();
}

void CurveEditor::mouseMoveEvent(QMouseEvent *event)
{
    if (m_isDragging) {
        // A little past the edge, so that the range can grow.
        const double share =
            std::clamp((plot().bottom() - event->position().y()) / plot().height(), -0.1, 1.1);
        movePoint(std::lerp(m_bottom, m_top, share));
    } else if (!m_curve.empty()) {
        m_current = pointNear(event->position().x());
        update();
    }
}

void CurveEditor::mouseReleaseEvent(QMouseEvent * /*event*/)
{
    if (std::exchange(m_isDragging, false))
        emit moved();
}

void CurveEditor::keyPressEvent(QKeyEvent *event)
{
    switch (m_curve.empty() ? Qt::Key_unknown : event->key()) {
    case Qt::Key_Left: m_current -= m_current > 0 ? 1 : 0; break;
    case Qt::Key_Right: m_current = std::min(m_current + 1, m_curve.size() - 1); break;
    case Qt::Key_Up: movePoint(m_curve[m_current] + keyStep); break;
    case Qt::Key_Down: movePoint(m_curve[m_current] - keyStep); break;
    default: QWidget::keyPressEvent(event);
    }
    update();
}

} // namespace tensorgraft
