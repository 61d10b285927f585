#include "widgets/prove/error_plot.h"

#include "widgets/common/plain_text.h"
#include "widgets/common/theme.h"
#include "widgets/plots/surface.h"

#include <QKeyEvent>
#include <QPainter>
#include <QToolButton>
#include <QToolTip>

#include <algorithm>
#include <cmath>

namespace tensorgraft {
namespace {

/// The axis, in powers of ten. It is fixed, so that rounding never looks like a fault.
constexpr int lowestPower = -8;
constexpr int highestPower = 1;
constexpr int mostMarkers = 400;

/// Of a few layers, all. Of more than there is room for, those that stand for their neighbours.
std::vector<int> worstOfEachRun(const std::vector<LayerError> &layers)
{
    const std::ptrdiff_t run = 1 + (std::ssize(layers) - 1) / mostMarkers;
    std::vector<int> worst;
    for (auto first = layers.begin(); first != layers.end();) {
        const auto end = first + std::min(run, layers.end() - first);
        worst.push_back(
            static_cast<int>(std::ranges::max_element(first, end, {}, &LayerError::error) - layers.begin()));
        first = end;
    }
    return worst;
}

} // namespace

ErrorPlot::ErrorPlot(QWidget *parent) : QWidget(parent), m_flag(new QToolButton(this))
{
    setAccessibleName(tr("Error against depth"));
    setFocusPolicy(Qt::StrongFocus);
    setCursor(Qt::PointingHandCursor);
    m_flag->setText(tr("First divergence"));
    m_flag->hide();
    connect(m_flag, &QToolButton::clicked, this,
            [this] { emit picked(static_cast<int>(*m_review->review.divergence)); });
}

void ErrorPlot::display(const ReviewPtr &review, bool isCurrent)
{
    if (std::exchange(m_review, review) != review)
        m_marked = -1;
    m_isCurrent = isCurrent;
    placeFlag();
    update();
}

void ErrorPlot::mark(int layer)
{
    m_marked = layer;
    update();
}

int ErrorPlot::count() const
{
    return m_review ? static_cast<int>(m_review->review.layers.size()) : 0;
}

QRectF ErrorPlot::area() const
{
    return QRectF(rect()).adjusted(fontMetrics().horizontalAdvance("0.0001") + 10, 6, -10,
                                   -fontMetrics().height() - 6);
}

double ErrorPlot::heightOf(double error) const
{
    const double power = std::clamp<double>(std::log10(error), lowestPower, highestPower);
    return std::lerp(area().bottom(), area().top(), (power - lowestPower) / (highestPower - lowestPower));
}

QPointF ErrorPlot::pointOf(int layer) const
{
    return {area().left() + area().width() * (layer + 0.5) / count(),
            heightOf(m_review->review.layers[layer].error)};
}

int ErrorPlot::layerAt(const QPointF &position) const
{
    const auto nearest = static_cast<int>((position.x() - area().left()) / area().width() * count());
    // The divergence is easy to hit among thousands of layers too.
    const auto &divergence = m_review->review.divergence;
    const bool isNear = divergence && QLineF(position, pointOf(static_cast<int>(*divergence))).length() < 7;
    return isNear ? static_cast<int>(*divergence) : std::clamp(nearest, 0, count() - 1);
}

void ErrorPlot::placeFlag()
{
    m_flag->setVisible(m_review && m_review->review.divergence);
    if (m_flag->isHidden())
        return;
    const QPointF point = pointOf(static_cast<int>(*m_review->review.divergence));
    const QSize size = m_flag->sizeHint();
    const double left =
        point.x() + 10 + size.width() < width() ? point.x() + 10 : point.x() - 10 - size.width();
    const double top = point.y() < area().center().y() ? point.y() + 12 : point.y() - 12 - size.height();
    m_flag->setGeometry(QRect(QPointF(std::max(0.0, left), top).toPoint(), size));
}

bool ErrorPlot::event(QEvent *event)
{
    if (event->type() != QEvent::ToolTip || count() == 0)
        return QWidget::event(event);
    const auto *help = static_cast<QHelpEvent *>(event);
    const LayerError &layer = m_review->review.layers[layerAt(help->pos())];
    QToolTip::showText(help->globalPos(),
                       plainToolTip(displayText(layer.name) + ": " + numberText(layer.error, 2)), this);
    return true;
}

void ErrorPlot::paintAxes(QPainter &painter) const
{
    const QRectF frame = area();
    const QColor ink = colorOf(Hue::Grey);
    const double line = fontMetrics().height();
    const int step = frame.height() > 6 * line ? 2 : 4;
    for (int power = 0; power >= lowestPower; power -= step) {
        const double y = heightOf(std::pow(10.0, power));
        painter.setPen(withAlpha(ink, 45));
        painter.drawLine(QLineF(frame.left(), y, frame.right(), y));
        painter.setPen(ink);
        painter.drawText(QRectF(0, y - line / 2, frame.left() - 5, line), Qt::AlignRight | Qt::AlignVCenter,
                         power == 0 ? "1" : QString("1e%1").arg(power));
    }
    const double limit = heightOf(Review::tolerance);
    // Away from where the curve crosses it.
    const auto &divergence = m_review->review.divergence;
    const bool isEarly = divergence && pointOf(static_cast<int>(*divergence)).x() < frame.center().x();
    painter.drawText(QRectF(frame.left() + 4, limit - line, frame.width() - 8, line),
                     isEarly ? Qt::AlignRight : Qt::AlignLeft, tr("tolerance"));
    const QRectF below(frame.left(), frame.bottom() + 4, frame.width(), line);
    painter.drawText(below, Qt::AlignLeft, tr("input"));
    painter.drawText(below, Qt::AlignHCenter, tr("depth"));
    painter.drawText(below, Qt::AlignRight,
                     m_review->review.layers.back().keys.empty() ? tr("output") : QString());
    painter.setPen(QPen(ink, 1, Qt::DashLine));
    painter.drawLine(QLineF(frame.left(), limit, frame.right(), limit));
}

void ErrorPlot::paintEvent(QPaintEvent * /*event*/)
{
    QPainter painter(this);
    painter.fillRect(rect(), palette().base());
    if (count() == 0) {
        painter.setPen(colorOf(Hue::Grey));
        painter.drawText(rect(), Qt::AlignCenter | Qt::TextWordWrap,
                         m_review ? tr("No layer of the two models could be compared")
                                  : tr("Drawn when the search has ended"));
        return;
    }
    paintAxes(painter);
    if (m_marked >= 0)
        painter.fillRect(QRectF(pointOf(m_marked).x() - 5, area().top(), 10, area().height()),
                         withAlpha(palette().color(QPalette::Highlight), hasFocus() ? 110 : 60));
    painter.setOpacity(m_isCurrent ? 1 : 0.4);
    painter.setRenderHint(QPainter::Antialiasing);
    const std::vector<int> drawn = worstOfEachRun(m_review->review.layers);
    QPolygonF curve;
    for (const int layer : drawn)
        curve << pointOf(layer);
    painter.setPen(colorOf(Hue::Grey));
    painter.drawPolyline(curve);
    const double reach = std::clamp(area().width() / count() / 2.5, 1.5, 3.0);
    for (int at = 0; at < curve.size(); ++at) {
        const bool isOff = m_review->review.layers[drawn[at]].error > Review::tolerance;
        painter.setPen(Qt::NoPen);
        painter.setBrush(colorOf(isOff ? Verdict::Refuted : Verdict::Proved));
        if (isOff)
            painter.drawRect(QRectF(curve[at] - QPointF(reach, reach), QSizeF(2 * reach, 2 * reach)));
        else
            painter.drawEllipse(curve[at], reach, reach);
    }
    if (const auto &divergence = m_review->review.divergence) {
        painter.setRenderHint(QPainter::Antialiasing);
        painter.setPen(QPen(colorOf(Verdict::Refuted), 1.6));
        painter.setBrush(Qt::NoBrush);
        painter.drawEllipse(pointOf(static_cast<int>(*divergence)), 7, 7);
    }
}

void ErrorPlot::resizeEvent(QResizeEvent * /*event*/)
{
    placeFlag();
}

void ErrorPlot::mousePressEvent(QMouseEvent *event)
{
    if (count() > 0 && event->button() == Qt::LeftButton)
        emit picked(layerAt(event->position()));
}

void ErrorPlot::keyPressEvent(QKeyEvent *event)
{
    if (count() > 0 && (event->key() == Qt::Key_Left || event->key() == Qt::Key_Right))
        emit picked(std::clamp(m_marked + (event->key() == Qt::Key_Left ? -1 : 1), 0, count() - 1));
    else
        QWidget::keyPressEvent(event);
}

} // namespace tensorgraft
