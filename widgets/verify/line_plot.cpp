#include "widgets/verify/line_plot.h"

#include "widgets/common/theme.h"
#include "widgets/plots/colours.h"
#include "widgets/plots/export.h"
#include "widgets/plots/plot_canvas.h"

#include <cmath>

namespace tensorgraft {
namespace {

/// Steps and elements have no halves.
class WholeTicker : public QCPAxisTicker {
protected:
    double getTickStep(const QCPRange &range) override
    {
        const double step = QCPAxisTicker::getTickStep(range);
        return step == std::floor(step) ? step : std::max(std::floor(step), 1.0);
    }
};

} // namespace

class LinePlot::Canvas : public PlotCanvas {
public:
    Canvas(const QString &name, const QString &xLabel, Scale scale, QWidget *parent)
        : PlotCanvas(parent), m_isLogarithmic(scale == Scale::Logarithmic)
    {
        axisRect()->setMinimumMargins({64, 8, 16, 6});
        xAxis->setTicker(QSharedPointer<WholeTicker>::create());
        xAxis->setLabel(xLabel);
        yAxis->setLabel(name);
        yAxis->setNumberPrecision(4);
        legend->setBorderPen(Qt::NoPen);
        legend->setIconSize(18, 10);
        axisRect()->insetLayout()->setMargins({2, 2, 2, 2});
        if (m_isLogarithmic)
            yAxis->setScaleType(QCPAxis::stLogarithmic);
    }

    void fill(const QList<Curve> &curves, double lastX)
    {
        constexpr int mostDots = 64;
        // The widest range that the axes accept.
        constexpr double farthest = 1e200;
        clearGraphs();
        for (const Curve &curve : curves) {
            QVector<QCPGraphData> points;
            for (const QPointF &point : curve.points) {
                const bool isShown = std::abs(point.y()) < farthest && (!m_isLogarithmic || point.y() > 0);
                points.append({point.x(), isShown ? point.y() : qQNaN()});
            }
            addGraph()->data()->set(points, true);
            graph()->setName(curve.name);
            if (points.size() <= mostDots)
                graph()->setScatterStyle(
                    {graphCount() == 1 ? QCPScatterStyle::ssCircle : QCPScatterStyle::ssDisc,
                     graphCount() == 1 ? 7.0 : 4.0});
        }
        legend->setVisible(graphCount() > 1);
        m_lastX = lastX;
        applyPalette();
        setView(view());
    }

protected:
    void applyView() override
    {
        const double margin = std::max(0.5, m_lastX / 100);
        const auto xAt = [&](double share) { return std::lerp(-margin, m_lastX + margin, share); };
        xAxis->setRange(xAt(view().left()), xAt(view().right()));
        double low = HUGE_VAL;
        double high = -HUGE_VAL;
        for (int i = 0; i < graphCount(); ++i) {
            for (const QCPGraphData &point : *graph(i)->data()) {
                if (xAxis->range().contains(point.key) && !std::isnan(point.value)) {
                    low = std::min(low, point.value);
                    high = std::max(high, point.value);
                }
            }
        }
        if (low > high)
            low = high = 1;
        if (m_isLogarithmic) {
            yAxis->setRange(low / 1.3, high * 1.3);
            // Within a decade or two, powers of ten alone would leave the axis bare.
            yAxis->setTicker(high > 30 * low ? QSharedPointer<QCPAxisTickerLog>::create()
                                             : QSharedPointer<QCPAxisTicker>::create());
        } else {
            const double room = low < high ? (high - low) / 12 : std::max(std::abs(low), 1.0);
            yAxis->setRange(low - room, high + room);
        }
    }

    void applyPalette() override
    {
        PlotCanvas::applyPalette();
        legend->setBrush(withAlpha(palette().color(QPalette::Base), 200));
        legend->setTextColor(palette().color(QPalette::Text));
        legend->setFont(xAxis->tickLabelFont());
        // Thin lines, since wide ones are very slow to draw; dashes let an equal curve below show through.
        for (int i = 0; i < graphCount(); ++i)
            graph(i)->setPen(QPen(seriesColour(i, palette()), 1, i == 0 ? Qt::SolidLine : Qt::DashLine));
    }

    void updateLayout() override
    {
        xAxis->ticker()->setTickCount(std::clamp(width() / 110, 2, 10));
        yAxis->ticker()->setTickCount(std::clamp(height() / 60, 2, 8));
        PlotCanvas::updateLayout();
    }

    void viewMoved() override {}
    QSizeF smallestView() const override { return {std::min(1.0, 4 / (m_lastX + 1)), 1}; }

private:
    bool m_isLogarithmic;
    double m_lastX = 0;
};

LinePlot::LinePlot(const QString &name, const QString &xLabel, Scale scale, QWidget *parent)
    : QWidget(parent), m_canvas(new Canvas(name, xLabel, scale, this))
{
    setObjectName(name);
    m_canvas->setAccessibleName(tr("Plot: %1").arg(name));
    auto *layout = new QVBoxLayout(this);
    layout->setContentsMargins({});
    layout->addWidget(m_canvas);
    addPictureActions(this);
}

void LinePlot::display(const QList<Curve> &curves, double lastX)
{
    m_curves = curves;
    m_canvas->fill(curves, lastX);
    m_canvas->setMessage({});
}

void LinePlot::setMessage(const QString &message)
{
    m_curves.clear();
    m_canvas->setView({0, 0, 1, 1});
    m_canvas->setMessage(message);
}

} // namespace tensorgraft
