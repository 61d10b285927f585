#include "widgets/plots/heatmap.h"

#include "widgets/plots/colours.h"
#include "widgets/plots/plot_canvas.h"

#include <cmath>

// In plot coordinates, the cell at row r and column c reaches half a unit each way from (c, r).
namespace tensorgraft {
namespace {

/// Ticks at whole cells, and none beside the rows that stand apart.
class CellTicker : public QCPAxisTicker {
protected:
    double getTickStep(const QCPRange &range) override
    {
        const double step = std::max(1.0, QCPAxisTicker::getTickStep(range));
        return step == 2.5 ? 2 : step;
    }
    QVector<double> createTickVector(double step, const QCPRange &range) override
    {
        QVector<double> ticks = QCPAxisTicker::createTickVector(step, range);
        ticks.removeIf([](double tick) { return tick < 0; });
        return ticks;
    }
    QString getTickLabel(double tick, const QLocale & /*locale*/, QChar /*format*/,
                         int /*precision*/) override
    {
        return QString::number(qRound64(tick));
    }
};

/// Paints over the colour maps, inside the axes.
class Overlay : public QCPLayerable {
public:
    Overlay(QCustomPlot *plot, std::function<void(QPainter &)> paint)
        : QCPLayerable(plot, "axes"), m_paint(std::move(paint))
    {
    }

protected:
    QRect clipRect() const override { return parentPlot()->axisRect()->rect(); }
    void applyDefaultAntialiasingHint(QCPPainter *painter) const override { painter->setAntialiasing(false); }
    void draw(QCPPainter *painter) override { m_paint(*painter); }

private:
    std::function<void(QPainter &)> m_paint;
};

QRectF extentOf(const Region &region)
{
    return QRectF(region.column - 0.5, region.row - 0.5, region.columns, region.rows);
}

/// Tall enough to see, however many rows there are below.
QRectF extentApart(const Surface &surface, const Region &region)
{
    const double unit = std::max(1.0, static_cast<double>(surface.rows()) / 24);
    const double height = std::max(unit, static_cast<double>(surface.rowsApart()));
    return QRectF(region.column - 0.5, -0.5 - unit / 2 - height, region.columns, height);
}

QRectF extentApart(const Surface &surface)
{
    return extentApart(surface, {0, 0, surface.rowsApart(), surface.columnsApart()});
}

QRectF boundsOf(const Surface &surface)
{
    const QRectF main = extentOf(surface.whole());
    return surface.rowsApart() > 0 ? main.united(extentApart(surface)) : main;
}

QPointF pointIn(const QRectF &whole, const QPointF &share)
{
    return whole.topLeft() + QPointF(share.x() * whole.width(), share.y() * whole.height());
}

QPointF shareOf(const QRectF &whole, const QPointF &point)
{
    return {(point.x() - whole.x()) / whole.width(), (point.y() - whole.y()) / whole.height()};
}

/// A colour map's range runs between the centres of its cells, unless it has only one.
QCPRange centresBetween(double from, double to, std::int64_t cells)
{
    const double half = cells > 1 ? (to - from) / static_cast<double>(cells) / 2 : 0;
    return {from + half, to - half};
}

void fill(QCPColorMap *map, const Picture &picture, const QRectF &extent, const ValueRange &range)
{
    map->setVisible(!picture.cells.empty());
    QCPColorMapData *data = map->data();
    data->setSize(static_cast<int>(picture.columns), static_cast<int>(picture.rows));
    data->setRange(centresBetween(extent.left(), extent.right(), picture.columns),
                   centresBetween(extent.top(), extent.bottom(), picture.rows));
    for (int row = 0; row < picture.rows; ++row) {
        for (int column = 0; column < picture.columns; ++column) {
            // An infinity or a far outlier would overflow the gradient's int.
            const double value = picture.at(row, column);
            data->setCell(column, row,
                          std::isfinite(value) ? std::clamp(value, range.low, range.high) : qQNaN());
        }
    }
}

} // namespace

class Heatmap::Canvas : public PlotCanvas {
public:
    explicit Canvas(Heatmap *owner) : PlotCanvas(owner), m_owner(owner), m_bar(new QCPColorScale(this))
    {
        plotLayout()->addElement(0, 1, m_bar);
        plotLayout()->setColumnSpacing(0);
        m_bar->setBarWidth(9);
        auto *margins = new QCPMarginGroup(this);
        axisRect()->setMarginGroup(QCP::msTop | QCP::msBottom, margins);
        m_bar->setMarginGroup(QCP::msTop | QCP::msBottom, margins);
        m_bar->axis()->ticker()->setTickCount(4);
        for (QCPColorMap *&map : m_maps) {
            map = new QCPColorMap(xAxis, yAxis);
            map->setInterpolate(false);
            map->setColorScale(m_bar);
        }
        yAxis->setRangeReversed(true);
        for (QCPAxis *axis : {xAxis, yAxis}) {
            axis->setTicker(QSharedPointer<CellTicker>::create());
            axis->grid()->setVisible(false);
        }
        new Overlay(this, [this](QPainter &painter) { paintOverlay(painter); });
    }

    std::shared_ptr<const Drawing> drawing;
    ValueRange range{-1, 1};

    const Surface &surface() const { return *drawing->surface; }
    QRectF visibleExtent() const
    {
        const QRectF bounds = boundsOf(surface());
        return {pointIn(bounds, view().topLeft()), pointIn(bounds, view().bottomRight())};
    }

    void refill()
    {
        if (!drawing)
            return;
        fill(m_maps[0], drawing->picture, extentOf(drawing->picture.region), range);
        fill(m_maps[1], drawing->apart, extentApart(surface(), drawing->apart.region), range);
        m_bar->setDataRange({range.low, range.high});
        m_bar->setVisible(surface().values != nullptr);
        xAxis->setLabel(surface().columnLabel);
        yAxis->setLabel(surface().rowLabel);
        for (QCPAxis *axis : {xAxis, yAxis})
            axis->setTicks(surface().tile.isEmpty());
        applyPalette();
        setView(view());
    }

protected:
    void applyView() override
    {
        if (!drawing)
            return;
        const QRectF shown = visibleExtent();
        xAxis->setRange(shown.left(), shown.right());
        yAxis->setRange(shown.top(), shown.bottom());
    }

    void applyPalette() override
    {
        PlotCanvas::applyPalette();
        for (QCPAxis *axis : m_bar->axis()->axisRect()->axes())
            applyPaletteTo(axis);
        const ColourMap stops = range.low < 0 && range.high > 0 ? divergingMap(palette()) : sequentialMap();
        QCPColorGradient gradient;
        for (int i = 0; i < stops.size(); ++i)
            gradient.setColorStopAt(i / static_cast<double>(stops.size() - 1), stops[i]);
        gradient.setNanHandling(QCPColorGradient::nhNanColor);
        gradient.setNanColor(nonFiniteColour());
        m_bar->setGradient(gradient);
    }

    void viewMoved() override { emit m_owner->viewMoved(); }

    QSizeF smallestView() const override
    {
        if (!drawing)
            return {0, 0};
        const QSizeF size = boundsOf(surface()).size();
        const double shorter = std::min(size.width(), size.height());
        return surface().squareCells ? QSizeF(2, 2) / shorter : QSizeF(2 / size.width(), 2 / size.height());
    }

    /// Square cells leave margins around the plot.
    void updateLayout() override
    {
        xAxis->ticker()->setTickCount(std::clamp(axisRect()->width() / 80, 2, 8));
        yAxis->ticker()->setTickCount(std::clamp(axisRect()->height() / 50, 2, 8));
        plotLayout()->setMargins({});
        PlotCanvas::updateLayout();
        if (!drawing || !surface().squareCells)
            return;
        const QSizeF room = axisRect()->size();
        const QSize spare = ((room - visibleExtent().size().scaled(room, Qt::KeepAspectRatio)) / 2).toSize();
        plotLayout()->setMargins({spare.width(), spare.height(), spare.width(), spare.height()});
        PlotCanvas::updateLayout();
    }

    void resizeEvent(QResizeEvent *event) override
    {
        PlotCanvas::resizeEvent(event);
        emit m_owner->resized();
    }
    void mouseMoveEvent(QMouseEvent *event) override
    {
        PlotCanvas::mouseMoveEvent(event);
        if (const auto point = pointUnder(event))
            emit m_owner->pointed(*point);
        else
            emit m_owner->pointerLeft();
    }
    void mouseDoubleClickEvent(QMouseEvent *event) override
    {
        PlotCanvas::mousePressEvent(event);
        if (const auto point = pointUnder(event))
            emit m_owner->activated(*point);
    }
    void leaveEvent(QEvent * /*event*/) override { emit m_owner->pointerLeft(); }

private:
    std::optional<QPointF> pointUnder(const QMouseEvent *event) const
    {
        if (!drawing || !axisRect()->rect().contains(event->position().toPoint()))
            return std::nullopt;
        return shareOf(boundsOf(surface()), {xAxis->pixelToCoord(event->position().x()),
                                             yAxis->pixelToCoord(event->position().y())});
    }
    QPointF pixelOf(const QPointF &point) const
    {
        return {xAxis->coordToPixel(point.x()), yAxis->coordToPixel(point.y())};
    }
    QRectF pixelsOf(const QRectF &extent) const
    {
        return {pixelOf(extent.topLeft()), pixelOf(extent.bottomRight())};
    }

    void paintOverlay(QPainter &painter) const
    {
        if (!drawing)
            return;
        const QRectF main = pixelsOf(extentOf(surface().whole()));
        painter.drawImage(main, surface().colours);
        painter.drawImage(pixelsOf(extentApart(surface())), surface().apartColours);
        if (const QSize tile = surface().tile; !tile.isEmpty()) {
            const double tileWidth = main.width() * tile.width() / static_cast<double>(surface().columns());
            // Zero is near the background in a colour map, and grey in a colour picture.
            const QColor line = surface().values ? QColor(Qt::darkGray) : palette().color(QPalette::Base);
            painter.setPen(QPen(line, tileWidth > 24 ? 2 : 1));
            for (std::int64_t row = tile.height(); row < surface().rows(); row += tile.height())
                painter.drawLine(
                    QLineF(pixelOf({-0.5, row - 0.5}), pixelOf({surface().columns() - 0.5, row - 0.5})));
            for (std::int64_t column = tile.width(); column < surface().columns(); column += tile.width())
                painter.drawLine(
                    QLineF(pixelOf({column - 0.5, -0.5}), pixelOf({column - 0.5, surface().rows() - 0.5})));
        }
        painter.setRenderHint(QPainter::Antialiasing);
        markNonFinite(painter, drawing->picture, pixelsOf(extentOf(drawing->picture.region)));
        markNonFinite(painter, drawing->apart, pixelsOf(extentApart(surface(), drawing->apart.region)));
    }

    /// One cell of colour is easily missed: a cross for NaN, and a triangle that points to an infinity's
    /// sign.
    static void markNonFinite(QPainter &painter, const Picture &picture, const QRectF &area)
    {
        constexpr int mostMarks = 200;
        if (std::ranges::count_if(picture.cells, [](float value) { return !std::isfinite(value); }) >
            mostMarks)
            return;
        QPainterPath marks;
        for (std::int64_t cell = 0; cell < std::ssize(picture.cells); ++cell) {
            const float value = picture.cells[cell];
            if (std::isfinite(value))
                continue;
            const auto [row, column] = std::div(cell, picture.columns);
            const QPointF at = pointIn(area, {(column + 0.5) / picture.columns, (row + 0.5) / picture.rows});
            if (std::isnan(value)) {
                marks.addPolygon(QPolygonF({at + QPointF(-5, -5), at + QPointF(5, 5)}));
                marks.addPolygon(QPolygonF({at + QPointF(-5, 5), at + QPointF(5, -5)}));
            } else {
                const double up = value > 0 ? -5 : 5;
                marks.addPolygon(
                    QPolygonF({at + QPointF(0, up), at + QPointF(5, -up), at + QPointF(-5, -up)}));
                marks.closeSubpath();
            }
        }
        painter.strokePath(marks, QPen(Qt::white, 4.5, Qt::SolidLine, Qt::RoundCap, Qt::RoundJoin));
        painter.strokePath(
            marks, QPen(nonFiniteColour().darker(130), 2, Qt::SolidLine, Qt::RoundCap, Qt::RoundJoin));
    }

    Heatmap *m_owner;
    QCPColorScale *m_bar;
    std::array<QCPColorMap *, 2> m_maps = {};
};

Heatmap::Heatmap(QWidget *parent) : QWidget(parent), m_canvas(new Canvas(this))
{
    auto *layout = new QVBoxLayout(this);
    layout->setContentsMargins({});
    layout->addWidget(m_canvas);
    setFocusProxy(m_canvas);
    m_canvas->setAccessibleName(tr("Heatmap"));
    showMessage(" ");
}

void Heatmap::setDrawing(std::shared_ptr<const Drawing> drawing)
{
    m_canvas->drawing = std::move(drawing);
    m_canvas->refill();
    m_canvas->setMessage({});
}

const std::shared_ptr<const Drawing> &Heatmap::drawing() const
{
    return m_canvas->drawing;
}

void Heatmap::showMessage(const QString &message)
{
    m_canvas->drawing = nullptr;
    m_canvas->setMessage(message);
}

QString Heatmap::message() const
{
    return m_canvas->message();
}

void Heatmap::setRange(ValueRange range)
{
    const double reach = std::max(-range.low, range.high);
    if (range.low == range.high && reach == 0)
        range = {-1, 1};
    else if (range.low == range.high || (range.low < 0 && range.high > 0))
        range = {-std::abs(reach), std::abs(reach)};
    if (range.low != m_canvas->range.low || range.high != m_canvas->range.high) {
        m_canvas->range = range;
        m_canvas->refill();
    }
}

ValueRange Heatmap::range() const
{
    return m_canvas->range;
}

QRectF Heatmap::view() const
{
    return m_canvas->view();
}

void Heatmap::setView(const QRectF &view)
{
    m_canvas->setView(view);
}

Region Heatmap::visibleRegion() const
{
    const QRectF shown = m_canvas->visibleExtent().translated(0.5, 0.5);
    const auto span = [](double from, double to, std::int64_t size) {
        const auto first = std::clamp<std::int64_t>(std::llround(std::floor(from)), 0, size - 1);
        return std::pair(first,
                         std::clamp<std::int64_t>(std::llround(std::ceil(to)), first + 1, size) - first);
    };
    const auto [row, rows] = span(shown.top(), shown.bottom(), m_canvas->surface().rows());
    const auto [column, columns] = span(shown.left(), shown.right(), m_canvas->surface().columns());
    return {row, column, rows, columns};
}

std::optional<Heatmap::Cell> Heatmap::cellAt(const QPointF &point) const
{
    if (!m_canvas->drawing)
        return std::nullopt;
    const Surface &surface = m_canvas->surface();
    const QPointF at = pointIn(boundsOf(surface), point);
    Cell cell{qRound64(at.y()), qRound64(at.x())};
    if (cell.row >= 0 && cell.row < surface.rows() && cell.column >= 0 && cell.column < surface.columns())
        return cell;
    if (surface.rowsApart() == 0 || !extentApart(surface).contains(at))
        return std::nullopt;
    const auto row = static_cast<std::int64_t>(shareOf(extentApart(surface), at).y() * surface.rowsApart());
    return Cell{std::min<std::int64_t>(row - surface.rowsApart(), -1),
                std::clamp<std::int64_t>(cell.column, 0, surface.columnsApart() - 1)};
}

} // namespace tensorgraft
