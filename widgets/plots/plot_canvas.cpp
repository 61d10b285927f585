#include "widgets/plots/plot_canvas.h"

#include "widgets/plots/colours.h"

#include <cmath>

namespace tensorgraft {
namespace {

constexpr double zoomStep = 0.7;
constexpr double panStep = 0.2;

QColor faded(const QPalette &palette, double share)
{
    return blended(palette.color(QPalette::Text), palette.color(QPalette::Base), share);
}

} // namespace

PlotCanvas::PlotCanvas(QWidget *parent) : QCustomPlot(parent)
{
    setFocusPolicy(Qt::StrongFocus);
    // QCustomPlot keeps mouse events to itself, and with them the request for its owner's context menu.
    setAttribute(Qt::WA_NoMousePropagation, false);
    setMinimumSize(90, 70);
    setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
    axisRect()->setMinimumMargins({6, 8, 6, 6});
    axisRect()->setMinimumSize(10, 10);
    setAccessibleDescription(tr("Plus and minus zoom, the arrow keys pan, and 0 shows the whole."));
}

void PlotCanvas::setView(const QRectF &view)
{
    const QSizeF size = view.size().expandedTo(smallestView()).boundedTo({1, 1});
    m_view = {{std::clamp(view.x(), 0.0, 1 - size.width()), std::clamp(view.y(), 0.0, 1 - size.height())},
              size};
    applyView();
    redraw();
}

void PlotCanvas::setMessage(const QString &message)
{
    m_message = message;
    update();
}

void PlotCanvas::applyPalette()
{
    setBackground(palette().color(QPalette::Base));
    for (QCPAxis *axis : axisRect()->axes())
        applyPaletteTo(axis);
}

void PlotCanvas::applyPaletteTo(QCPAxis *axis)
{
    QFont small = font();
    if (small.pointSizeF() > 0)
        small.setPointSizeF(small.pointSizeF() * 0.88);
    axis->setTickLabelFont(small);
    axis->setLabelFont(small);
    axis->setTickLabelColor(faded(palette(), 0.25));
    axis->setLabelColor(faded(palette(), 0.25));
    axis->setBasePen(faded(palette(), 0.65));
    axis->setTickPen(faded(palette(), 0.65));
    axis->setTickLength(0, 3);
    axis->setTickLabelPadding(2);
    axis->setLabelPadding(2);
    axis->setPadding(4);
    axis->setSubTicks(false);
    axis->setNumberFormat("g");
    axis->grid()->setPen(faded(palette(), 0.9));
    axis->grid()->setZeroLinePen(faded(palette(), 0.7));
}

bool PlotCanvas::event(QEvent *event)
{
    const QEvent::Type type = event->type();
    if (type == QEvent::PaletteChange || type == QEvent::FontChange || type == QEvent::Show) {
        applyPalette();
        redraw();
    }
    return QCustomPlot::event(event);
}

void PlotCanvas::paintEvent(QPaintEvent *event)
{
    // QCustomPlot 2.1.0 reads the ratio only when it is made, and a window can move to another screen.
    if (!qFuzzyCompare(bufferDevicePixelRatio(), devicePixelRatioF())) {
        setBufferDevicePixelRatio(devicePixelRatioF());
        redraw();
    }
    if (m_message.isEmpty())
        QCustomPlot::paintEvent(event);
    QPainter painter(this);
    if (!m_message.isEmpty()) {
        painter.fillRect(rect(), palette().color(QPalette::Base));
        painter.setPen(faded(palette(), 0.3));
        painter.drawText(rect().adjusted(12, 0, -12, 0), Qt::AlignCenter | Qt::TextWordWrap, m_message);
    }
    painter.setPen(hasFocus() ? palette().color(QPalette::Link) : faded(palette(), 0.8));
    painter.drawRect(rect().adjusted(0, 0, -1, -1));
}

void PlotCanvas::wheelEvent(QWheelEvent *event)
{
    const double factor = std::pow(zoomStep, (event->angleDelta().y() + event->angleDelta().x()) / 120.0);
    zoom(event->modifiers().testFlag(Qt::ControlModifier) ? 1 : factor,
         event->modifiers().testFlag(Qt::ShiftModifier) ? 1 : factor, shareOfView(event->position()));
}

void PlotCanvas::keyPressEvent(QKeyEvent *event)
{
    const QPointF middle(0.5, 0.5);
    switch (event->key()) {
    case Qt::Key_Plus:
    case Qt::Key_Equal: zoom(zoomStep, zoomStep, middle); break;
    case Qt::Key_Minus: zoom(1 / zoomStep, 1 / zoomStep, middle); break;
    case Qt::Key_0:
    case Qt::Key_Home: zoom(1 / m_view.width(), 1 / m_view.height(), middle); break;
    case Qt::Key_Left: pan({-panStep, 0}); break;
    case Qt::Key_Right: pan({panStep, 0}); break;
    case Qt::Key_Up: pan({0, -panStep}); break;
    case Qt::Key_Down: pan({0, panStep}); break;
    default: QCustomPlot::keyPressEvent(event);
    }
}

void PlotCanvas::mousePressEvent(QMouseEvent *event)
{
    m_grabbed = event->position();
}

void PlotCanvas::mouseMoveEvent(QMouseEvent *event)
{
    if (event->buttons().testFlag(Qt::LeftButton))
        pan(shareOfView(std::exchange(m_grabbed, event->position())) - shareOfView(event->position()));
}

QPointF PlotCanvas::shareOfView(const QPointF &pixel) const
{
    const QRect area = axisRect()->rect();
    return {(pixel.x() - area.x()) / std::max(area.width(), 1),
            (pixel.y() - area.y()) / std::max(area.height(), 1)};
}

void PlotCanvas::zoom(double across, double down, const QPointF &fixedShare)
{
    const QSizeF size = QSizeF(m_view.width() * across, m_view.height() * down).expandedTo(smallestView());
    const QSizeF lost = m_view.size() - size;
    setView(
        {m_view.topLeft() + QPointF(lost.width() * fixedShare.x(), lost.height() * fixedShare.y()), size});
    viewMoved();
}

void PlotCanvas::pan(const QPointF &share)
{
    setView(m_view.translated(share.x() * m_view.width(), share.y() * m_view.height()));
    viewMoved();
}

} // namespace tensorgraft
