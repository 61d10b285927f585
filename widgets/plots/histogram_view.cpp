#include "widgets/plots/histogram_view.h"

#include "core/stats/chunk_reader.h"
#include "core/stats/histogram.h"
#include "core/stats/statistics.h"
#include "widgets/common/plain_text.h"
#include "widgets/plots/colours.h"
#include "widgets/plots/export.h"
#include "widgets/plots/plot_canvas.h"

#include <cmath>

namespace tensorgraft {
namespace {

using Counts = HistogramView::Counts;

/// The widest range that the plot's axes accept.
constexpr double farthest = 1e200;

ValueRange rangeOfAll(const Tensors &tensors, const Context &context)
{
    Statistics all;
    for (const auto &statistics : statisticsOf(tensors, context))
        all += *statistics;
    if (all.finite == 0)
        throw Error("There are no finite values");
    const double margin = all.min < all.max ? 0 : std::max(0.5, std::abs(all.min) / 2);
    return {std::clamp(all.min - margin, -farthest, farthest / 2),
            std::clamp(all.max + margin, -farthest / 2, farthest)};
}

ValueRange partOf(const ValueRange &whole, const QRectF &view)
{
    return {std::lerp(whole.low, whole.high, view.left()), std::lerp(whole.low, whole.high, view.right())};
}

Counts countAll(const Tensors &tensors, const std::optional<ValueRange> &whole, const QRectF &view,
                const Context &context)
{
    Counts counts{whole ? *whole : rangeOfAll(tensors, context)};
    counts.binned = partOf(counts.whole, view);
    const auto bins =
        static_cast<std::size_t>(std::clamp(2 * std::sqrt(tensors.front()->count()), 16.0, 120.0));
    for (const TensorPtr &tensor : tensors) {
        std::vector<double> &shares = counts.shares.emplace_back();
        for (const std::int64_t count :
             histogramOf(*tensor, counts.binned.low, counts.binned.high, bins, context))
            shares.push_back(static_cast<double>(count) / static_cast<double>(tensor->count()));
    }
    return counts;
}

template <typename Ticker>
class PercentTicker : public Ticker {
protected:
    QString getTickLabel(double tick, const QLocale & /*locale*/, QChar /*format*/,
                         int /*precision*/) override
    {
        return QString::number(100 * tick, 'g', 3) + "%";
    }
};

} // namespace

class HistogramView::Canvas : public PlotCanvas {
public:
    explicit Canvas(HistogramView *owner) : PlotCanvas(owner), m_owner(owner)
    {
        setAccessibleName(tr("Histogram"));
        axisRect()->setMinimumMargins({6, 8, 16, 6});
        legend->setBorderPen(Qt::NoPen);
        legend->setIconSize(14, 10);
        axisRect()->insetLayout()->setMargins({2, 2, 2, 2});
    }

    void refill()
    {
        clearGraphs();
        if (!m_owner->m_counts)
            return;
        const Counts &counts = *m_owner->m_counts;
        const bool isLogarithmic = m_owner->m_logarithmic->isChecked();
        double least = 1;
        double most = 1e-9;
        for (const std::vector<double> &shares : counts.shares) {
            for (const double share : shares) {
                least = share > 0 ? std::min(least, share) : least;
                most = std::max(most, share);
            }
        }
        const double floor = isLogarithmic ? std::min(least, most) / 3 : 0;
        yAxis->setScaleType(isLogarithmic ? QCPAxis::stLogarithmic : QCPAxis::stLinear);
        if (isLogarithmic)
            yAxis->setTicker(QSharedPointer<PercentTicker<QCPAxisTickerLog>>::create());
        else
            yAxis->setTicker(QSharedPointer<PercentTicker<QCPAxisTicker>>::create());
        yAxis->setRange(floor, most * (isLogarithmic ? 2 : 1.06));

        for (std::size_t i = 0; i < counts.shares.size(); ++i) {
            QCPGraph *steps = addGraph();
            steps->setName(m_owner->m_series[i].name);
            steps->setLineStyle(QCPGraph::lsStepLeft);
            const std::vector<double> &shares = counts.shares[i];
            for (std::size_t edge = 0; edge <= shares.size(); ++edge) {
                steps->addData(std::lerp(counts.binned.low, counts.binned.high,
                                         static_cast<double>(edge) / shares.size()),
                               std::max(floor, shares[std::min(edge, shares.size() - 1)]));
            }
        }
        legend->setVisible(graphCount() > 1);
        applyPalette();
        setView(view());
    }

protected:
    void applyView() override
    {
        if (m_owner->m_counts) {
            const ValueRange shown = partOf(m_owner->m_counts->whole, view());
            xAxis->setRange(shown.low, shown.high);
        }
    }

    void applyPalette() override
    {
        PlotCanvas::applyPalette();
        QColor behind = palette().color(QPalette::Base);
        behind.setAlpha(200);
        legend->setBrush(behind);
        legend->setTextColor(palette().color(QPalette::Text));
        legend->setFont(xAxis->tickLabelFont());
        for (int i = 0; i < graphCount(); ++i) {
            QColor colour = seriesColour(i, palette());
            // Dashes let an equal histogram below show through.
            graph(i)->setPen(QPen(colour, 1.2, i == 0 ? Qt::SolidLine : i == 1 ? Qt::DashLine : Qt::DotLine));
            colour.setAlpha(55);
            graph(i)->setBrush(colour);
        }
    }

    void updateLayout() override
    {
        xAxis->ticker()->setTickCount(std::clamp(width() / 110, 3, 10));
        yAxis->ticker()->setTickCount(std::clamp(height() / 60, 2, 8));
        PlotCanvas::updateLayout();
    }

    void viewMoved() override { m_owner->m_countSoon.start(); }
    QSizeF smallestView() const override { return {1e-9, 1}; }

private:
    HistogramView *m_owner;
};

HistogramView::HistogramView(QWidget *parent)
    : QWidget(parent), m_logarithmic(new QAction(tr("&Logarithmic"), this)), m_canvas(new Canvas(this))
{
    auto *layout = new QVBoxLayout(this);
    layout->setContentsMargins({});
    layout->addWidget(m_canvas);

    m_logarithmic->setCheckable(true);
    connect(m_logarithmic, &QAction::toggled, this, [this] { m_canvas->refill(); });
    addAction(m_logarithmic);
    addPictureActions(this);

    m_countSoon.setSingleShot(true);
    m_countSoon.setInterval(150);
    connect(&m_countSoon, &QTimer::timeout, this, &HistogramView::count);
    display({}, {});
}

void HistogramView::display(std::vector<Series> series, const std::string &device)
{
    m_series = std::move(series);
    std::erase_if(m_series, [](const Series &one) {
        return !one.tensor || !holdsNumbers(*one.tensor) || one.tensor->count() == 0;
    });
    m_device = device;
    m_counts.reset();
    m_canvas->setView({0, 0, 1, 1});
    m_canvas->setMessage(m_series.empty() ? tr("There are no values to count") : tr("Counting…"));
    count();
}

void HistogramView::count()
{
    if (m_series.empty()) {
        m_runner.cancel();
        return;
    }
    Tensors tensors;
    for (const Series &series : m_series)
        tensors.push_back(series.tensor);
    m_runner.start([tensors, whole = m_counts ? std::optional(m_counts->whole) : std::nullopt,
                    view = m_canvas->view(), device = m_device](
                       const Context &job) { return countAll(tensors, whole, view, {job.stop, device}); },
                   [this](Outcome<Counts> outcome) {
                       m_counts = std::move(outcome.value);
                       m_canvas->refill();
                       m_canvas->setMessage(displayText(outcome.error.toStdString()));
                   });
}

} // namespace tensorgraft
