#include "widgets/map/status_style.h"

#include "widgets/common/theme.h"
#include "widgets/document/mapped_plan.h"

#include <QPainter>
#include <QPainterPath>

namespace tensorgraft {
namespace {

/// In a box of 16 by 16.
void paintGlyph(QPainter &painter, Status status)
{
    const QColor color = colorOf(status);
    painter.setPen(QPen(color, 1.7, Qt::SolidLine, Qt::RoundCap, Qt::RoundJoin));
    painter.setBrush(Qt::NoBrush);
    QPainterPath path;
    switch (status) {
    case Status::None: break;
    case Status::Ignored: painter.drawLine(QLineF(4.5, 8, 11.5, 8)); break;
    case Status::Mapped: painter.drawPolyline(QPolygonF({{3.5, 8.5}, {6.5, 11.5}, {12.5, 4.5}})); break;
    case Status::Transformed:
        for (const double y : {5.8, 10.2}) {
            path.moveTo(3, y + 0.5);
            path.cubicTo(7, y - 3.5, 9, y + 3.5, 13, y - 0.5);
        }
        painter.drawPath(path);
        break;
    case Status::Suggested:
        path.moveTo(8, 1.5);
        for (const QPointF tip : {QPointF(14.5, 8), QPointF(8, 14.5), QPointF(1.5, 8), QPointF(8, 1.5)})
            path.quadTo(QPointF(8, 8), tip);
        painter.fillPath(path, color);
        break;
    case Status::Unused: painter.drawPolygon(QPolygonF({{4.5, 3.8}, {12, 8}, {4.5, 12.2}})); break;
    case Status::Missing: painter.drawEllipse(QPointF(8, 8), 4.3, 4.3); break;
    case Status::Mismatch:
        painter.drawLines(QList<QLineF>{{3, 6, 13, 6}, {3, 10, 13, 10}, {10.5, 2.8, 5.5, 13.2}});
        break;
    }
}

} // namespace

QString nameOf(Status status)
{
    constexpr std::array<const char *, statusCount> names{"",          "ignored", "mapped",  "transformed",
                                                          "suggested", "unused",  "missing", "mismatched"};
    return names[static_cast<std::size_t>(status)];
}

QColor colorOf(Status status)
{
    using enum Hue;
    constexpr std::array<Hue, statusCount> hues{Grey, Grey, Green, Blue, Purple, Amber, Orange, Red};
    return colorOf(hues[static_cast<std::size_t>(status)]);
}

QIcon glyphOf(Status status)
{
    return paintedIcon([status](QPainter &painter, const QRect &rect) {
        const double size = std::min(rect.width(), rect.height());
        painter.translate(QRectF(rect).center() - QPointF(size, size) / 2);
        painter.scale(size / 16, size / 16);
        paintGlyph(painter, status);
    });
}

} // namespace tensorgraft
