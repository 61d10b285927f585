#include "widgets/plots/heatmap_panel.h"

#include "widgets/common/plain_text.h"
#include "widgets/plots/elided_label.h"

#include <QVBoxLayout>

namespace tensorgraft {
namespace {

Context onDevice(Context context, const std::string &device)
{
    context.device = device;
    return context;
}

bool covers(const Region &outer, const Region &inner)
{
    return outer.row <= inner.row && outer.row + outer.rows >= inner.row + inner.rows &&
           outer.column <= inner.column && outer.column + outer.columns >= inner.column + inner.columns;
}

} // namespace

HeatmapPanel::HeatmapPanel(QWidget *parent)
    : QWidget(parent), m_title(new ElidedLabel(ElidedLabel::Look::Title)), m_heatmap(new Heatmap),
      m_footer(new ElidedLabel(ElidedLabel::Look::Quiet))
{
    auto *layout = new QVBoxLayout(this);
    layout->setContentsMargins({});
    layout->setSpacing(2);
    layout->addWidget(m_title);
    layout->addWidget(m_heatmap, 1);
    layout->addWidget(m_footer);
    m_footer->setObjectName("readOut");

    m_refineSoon.setSingleShot(true);
    m_refineSoon.setInterval(80);
    connect(&m_refineSoon, &QTimer::timeout, this, &HeatmapPanel::refine);
    connect(m_heatmap, &Heatmap::resized, this, [this] { m_refineSoon.start(); });

    // A quick read replaces the old picture without a flicker; a slow one must not leave it under a new
    // title.
    m_giveUpOldPicture.setSingleShot(true);
    m_giveUpOldPicture.setInterval(200);
    connect(&m_giveUpOldPicture, &QTimer::timeout, this, [this] {
        m_heatmap->showMessage(tr("Reading…"));
        pointAt(m_point);
    });
    connect(&m_runner, &JobRunner::progressed, this, [this](qint64 done, qint64 total) {
        if (!m_heatmap->drawing() && !m_giveUpOldPicture.isActive())
            m_heatmap->showMessage(tr("Reading… %1%").arg(100 * done / total));
    });
}

void HeatmapPanel::display(const HeatmapSource &source)
{
    m_title->setText(source.title);
    m_heatmap->setAccessibleName(source.title);
    m_device = source.device;
    m_hasOwnScale = source.hasOwnScale;
    m_overview = nullptr;
    m_overviewCells = cellsThatFit();
    m_giveUpOldPicture.start();
    m_runner.start(
        [source, cells = m_overviewCells](const Context &job) {
            const Context context = onDevice(job, source.device);
            const auto surface = std::make_shared<const Surface>(source.make(context));
            return std::make_shared<const Drawing>(drawingOf(surface, surface->whole(), cells, context));
        },
        [this](const Outcome<std::shared_ptr<const Drawing>> &outcome) {
            m_giveUpOldPicture.stop();
            m_overview = outcome.value.value_or(nullptr);
            if (!m_overview)
                m_heatmap->showMessage(displayText(outcome.error.toStdString()));
            draw(m_overview);
            refine();
        });
}

void HeatmapPanel::clear()
{
    m_runner.cancel();
    m_giveUpOldPicture.stop();
    m_overview = nullptr;
    m_heatmap->showMessage(" ");
}

void HeatmapPanel::setView(const QRectF &view)
{
    m_heatmap->setView(view);
    const auto &drawing = m_heatmap->drawing();
    if (m_overview && drawing != m_overview && !covers(drawing->picture.region, m_heatmap->visibleRegion()))
        draw(m_overview);
    m_refineSoon.start();
}

void HeatmapPanel::setRange(const ValueRange &range)
{
    m_heatmap->setRange(range);
    pointAt(m_point);
}

void HeatmapPanel::pointAt(const std::optional<QPointF> &point)
{
    m_point = point;
    const auto cell = point ? m_heatmap->cellAt(*point) : std::nullopt;
    if (!cell) {
        m_footer->setText(caption());
        return;
    }
    const Drawing &drawing = *m_heatmap->drawing();
    const Picture &picture = cell->row < 0 ? drawing.apart : drawing.picture;
    QString text = drawing.surface->placeOf(cell->row, cell->column);
    if (const auto value =
            picture.cellOver(cell->row + (cell->row < 0 ? drawing.surface->rowsApart() : 0), cell->column))
        text = (picture.isReduced() ? tr("peak near %1: %2") : tr("%1: %2")).arg(text, numberText(*value));
    m_footer->setText(text);
}

QSize HeatmapPanel::cellsThatFit() const
{
    // Fewer than the pixels inside the axes, so that scaling drops no cell.
    const QSize room = (m_heatmap->size() - QSize(110, 45)) * devicePixelRatioF();
    return room.expandedTo({48, 32}).boundedTo({1200, 800});
}

void HeatmapPanel::refine()
{
    if (!m_overview || !m_overview->surface->values)
        return;
    const Region region = m_heatmap->visibleRegion();
    const QSize cells = cellsThatFit();
    const bool isWhole = region == m_overview->picture.region;
    const bool fitsWhole =
        m_overview->picture.rows <= cells.height() && m_overview->picture.columns <= cells.width();
    if ((isWhole && cells == m_overviewCells) || (fitsWhole && !m_overview->picture.isReduced())) {
        m_runner.cancel();
        if (m_heatmap->drawing() != m_overview)
            draw(m_overview);
        return;
    }
    m_runner.start(
        [surface = m_overview->surface, region, cells, device = m_device](const Context &job) {
            return std::make_shared<const Drawing>(drawingOf(surface, region, cells, onDevice(job, device)));
        },
        [this, isWhole, cells](const Outcome<std::shared_ptr<const Drawing>> &outcome) {
            if (!outcome.value) {
                m_footer->setText(displayText(outcome.error.toStdString()));
                return;
            }
            if (isWhole) {
                m_overview = *outcome.value;
                m_overviewCells = cells;
            }
            draw(*outcome.value);
        });
}

void HeatmapPanel::draw(std::shared_ptr<const Drawing> drawing)
{
    if (drawing)
        m_heatmap->setDrawing(std::move(drawing));
    emit drawingChanged();
    pointAt(m_point);
}

QString HeatmapPanel::caption() const
{
    const auto &drawing = m_heatmap->drawing();
    if (!drawing)
        return {};
    QStringList parts = {drawing->surface->caption};
    if (drawing->picture.isReduced())
        parts << tr("peaks shown");
    const double slack = 1e-4 * (m_heatmap->range().high - m_heatmap->range().low);
    if (drawing->range && (drawing->range->low < m_heatmap->range().low - slack ||
                           drawing->range->high > m_heatmap->range().high + slack))
        parts << tr("outliers clipped");
    parts.removeAll(QString());
    return parts.join(" · ");
}

} // namespace tensorgraft
