#include "widgets/plots/series_plot.h"

#include "widgets/common/actions.h"
#include "widgets/plots/colours.h"
#include "widgets/plots/export.h"
#include "widgets/plots/plot_canvas.h"
#include "widgets/plots/surface.h"

#include <QToolTip>

#include <cmath>

namespace tensorgraft {
namespace {

/// The widest range that the plot's axes accept.
constexpr double farthest = 1e200;
/// Below this share of the largest, float32 leaves a singular value no digit.
constexpr double faintest = 1e-8;

class PositionTicker : public QCPAxisTicker {
protected:
    double getTickStep(const QCPRange &range) override
    {
        return std::max(1.0, std::floor(QCPAxisTicker::getTickStep(range)));
    }
};

} // namespace

class SeriesPlot::Canvas : public PlotCanvas {
public:
    Canvas(const QString &name, QString noun, Look look, QWidget *parent)
        : PlotCanvas(parent), m_noun(std::move(noun)), m_isSpectrum(look == Look::Spectrum)
    {
        setAccessibleName(name);
        axisRect()->setMinimumMargins({6, 8, 12, 6});
        xAxis->setTicker(QSharedPointer<PositionTicker>::create());
        yAxis->setNumberPrecision(3);
        if (m_isSpectrum) {
            yAxis->setScaleType(QCPAxis::stLogarithmic);
            yAxis->setTicker(QSharedPointer<QCPAxisTickerLog>::create());
        }
        for (QCPGraph *series : {addGraph(), addGraph()}) {
            series->setLineStyle(m_isSpectrum ? QCPGraph::lsNone : QCPGraph::lsImpulse);
            series->setAntialiased(m_isSpectrum);
        }
        graph(0)->setScatterStyle({m_isSpectrum ? QCPScatterStyle::ssDisc : QCPScatterStyle::ssNone, 3.5});
        graph(1)->setScatterStyle({QCPScatterStyle::ssDisc, 5.5});
    }

    const std::vector<double> &values() const { return m_values; }

    void fill(const std::vector<double> &values, std::size_t marked)
    {
        m_values = values;
        const double floor = m_isSpectrum && !values.empty() ? values.front() * faintest : 0;
        QVector<QCPGraphData> points;
        points.reserve(std::ssize(values));
        for (const double value : values) {
            points.append({static_cast<double>(points.size()) + firstPosition(),
                           value < farthest ? std::max(value, floor) : qQNaN()});
        }
        graph(0)->data()->set(points, true);
        graph(1)->data()->set(points.first(static_cast<qsizetype>(std::min(marked, values.size()))), true);
        setView({0, 0, 1, 1});
    }

protected:
    void applyView() override
    {
        const double count = std::max(1.0, static_cast<double>(m_values.size()));
        const double margin = std::max(0.6, count * view().width() / 40);
        xAxis->setRange(firstPosition() + view().left() * (count - 1) - margin,
                        firstPosition() + view().right() * (count - 1) + margin);
        bool isFound = false;
        const QCPRange range = graph(0)->getValueRange(isFound, QCP::sdPositive, xAxis->range());
        if (m_isSpectrum)
            yAxis->setRange(isFound ? range.lower / 2 : 0.1, isFound ? range.upper * 2 : 1);
        else
            yAxis->setRange(0, isFound ? range.upper * 1.06 : 1);
        applyPens();
    }

    void applyPalette() override
    {
        PlotCanvas::applyPalette();
        applyPens();
    }

    void updateLayout() override
    {
        xAxis->ticker()->setTickCount(std::clamp(width() / 80, 2, 10));
        yAxis->ticker()->setTickCount(std::clamp(height() / 50, 2, 8));
        applyPens();
        PlotCanvas::updateLayout();
    }

    void mouseMoveEvent(QMouseEvent *event) override
    {
        PlotCanvas::mouseMoveEvent(event);
        // Several bars share a pixel, and the eye is on the tallest.
        const auto indexAt = [&](double offset) {
            return std::clamp<std::ptrdiff_t>(
                std::lround(xAxis->pixelToCoord(event->position().x() + offset) - firstPosition()), 0,
                std::ssize(m_values) - 1);
        };
        if (m_values.empty() || !message().isEmpty())
            return;
        const auto tallest =
            std::max_element(m_values.begin() + indexAt(-2), m_values.begin() + indexAt(2) + 1);
        QToolTip::showText(event->globalPosition().toPoint(),
                           QString("%1 %2: %3")
                               .arg(m_noun)
                               .arg(tallest - m_values.begin() + firstPosition())
                               .arg(numberText(*tallest, 4)),
                           this);
    }

    void viewMoved() override {}
    QSizeF smallestView() const override
    {
        return {4 / std::max(4.0, static_cast<double>(m_values.size())), 1};
    }

private:
    int firstPosition() const { return m_isSpectrum ? 1 : 0; }

    void applyPens()
    {
        const double step = 0.6 * width() / xAxis->range().size();
        graph(0)->setPen(QPen(seriesColour(0, palette()), m_isSpectrum ? 1 : std::clamp(step, 1.0, 14.0)));
        graph(1)->setPen(QPen(seriesColour(1, palette())));
    }

    QString m_noun;
    bool m_isSpectrum;
    std::vector<double> m_values;
};

SeriesPlot::SeriesPlot(const QString &name, const QString &noun, Look look, QWidget *parent)
    : QWidget(parent), m_canvas(new Canvas(name, noun, look, this))
{
    setObjectName(name);
    auto *layout = new QVBoxLayout(this);
    layout->setContentsMargins({});
    layout->addWidget(m_canvas);
    const int first = look == Look::Spectrum ? 1 : 0;
    addAction(makeAction(this, tr("Export &Values…"), {}, [this, first] {
        exportFile(this, "values.csv", [first, values = values()] {
            QByteArray text = "position,value\r\n";
            for (qsizetype i = 0; i < std::ssize(values); ++i)
                text += QByteArray::number(first + i) + ',' + QByteArray::number(values[i], 'g', 9) + "\r\n";
            return text;
        });
    }));
    addPictureActions(this);
}

void SeriesPlot::display(const std::vector<double> &values, std::size_t marked)
{
    m_canvas->fill(values, marked);
    m_canvas->setMessage({});
}

void SeriesPlot::setMessage(const QString &message)
{
    m_canvas->fill({}, 0);
    m_canvas->setMessage(message);
}

std::vector<double> SeriesPlot::values() const
{
    return m_canvas->values();
}

} // namespace tensorgraft
