#include "widgets/compare/pair_view.h"

#include "core/base/text.h"
#include "core/diff/report.h"
#include "core/stats/chunk_reader.h"
#include "core/stats/plane.h"
#include "widgets/common/plain_text.h"
#include "widgets/compare/comparison.h"
#include "widgets/compare/diff_style.h"
#include "widgets/compare/movement_view.h"
#include "widgets/plots/elided_label.h"
#include "widgets/plots/heatmap_row.h"
#include "widgets/plots/histogram_view.h"

#include <QBoxLayout>
#include <QPushButton>
#include <QStackedWidget>
#include <QTabBar>

namespace tensorgraft {
namespace {

enum Page { ValuesPage, MovementPage };

Surface surfaceOf(const TensorPtr &tensor, const char *whenAbsent)
{
    if (!tensor)
        throw Error(whenAbsent);
    requireValues(*tensor);
    const TensorPtr matrix = asMatrix(tensor);
    return {.values = matrix,
            .caption = QString::fromStdString(describe(*tensor)),
            .placeOf = [shape = tensor->shape(), width = matrix->shape()[1]](std::int64_t row,
                                                                             std::int64_t column) {
                return QString::fromStdString(formatShape(indexAt(row * width + column, shape)));
            }};
}

Surface differenceSurface(const TensorPtr &a, const TensorPtr &b)
{
    if (!a || !b)
        throw Error("There is nothing to subtract");
    if (a->shape() != b->shape())
        throw Error("The shapes differ");
    requireValues(*a);
    requireValues(*b);
    Surface surface = surfaceOf(subtracted(a, b), "");
    surface.scale = Surface::Scale::Difference;
    surface.caption.clear();
    return surface;
}

} // namespace

PairView::PairView(const Comparison *comparison, QWidget *parent)
    : QWidget(parent), m_comparison(comparison), m_title(new ElidedLabel(ElidedLabel::Look::Title)),
      m_explanation(new ElidedLabel(ElidedLabel::Look::Plain)), m_mend(new QPushButton(tr("Add to Reci&pe"))),
      m_mendAll(new QPushButton), m_extract(new QPushButton(tr("Extract Adapter…"))), m_pageBar(new QTabBar),
      m_pages(new QStackedWidget), m_heatmaps(new HeatmapRow), m_histogram(new HistogramView),
      m_movement(new MovementView),
      m_hint(plainLabel(tr("Select a tensor to see A, B and their difference.")))
{
    auto *heading = new QGridLayout;
    heading->setVerticalSpacing(0);
    heading->addWidget(m_title, 0, 0);
    heading->addWidget(m_explanation, 1, 0);
    heading->addWidget(m_mend, 0, 1, 2, 1);
    heading->addWidget(m_mendAll, 0, 2, 2, 1);
    heading->addWidget(m_extract, 0, 3, 2, 1);
    heading->addWidget(m_pageBar, 0, 4, 2, 1, Qt::AlignVCenter);
    heading->setColumnStretch(0, 1);

    auto *values = new QWidget;
    auto *pictures = new QHBoxLayout(values);
    pictures->setContentsMargins({});
    pictures->addWidget(m_heatmaps, 7);
    pictures->addWidget(titledPlot(tr("Histograms"), m_histogram), 2);
    m_pages->addWidget(values);
    m_pages->addWidget(m_movement);
    m_pageBar->setAccessibleName(tr("Pictures"));
    m_pageBar->setDrawBase(false);
    m_pageBar->setUsesScrollButtons(false);
    m_pageBar->addTab(tr("A and B"));
    m_pageBar->addTab(tr("How It Moved"));
    connect(m_pageBar, &QTabBar::currentChanged, this, [this] {
        m_isPageChosen = true;
        drawPage();
    });

    auto *layout = new QVBoxLayout(this);
    layout->setContentsMargins(0, 4, 0, 0);
    layout->addLayout(heading);
    layout->addWidget(m_pages, 1);
    layout->addWidget(m_hint, 1);
    m_hint->setAlignment(Qt::AlignCenter);
    m_hint->setEnabled(false);

    m_mend->setObjectName("mend");
    m_mendAll->setObjectName("mendAll");
    m_explanation->setObjectName("explanation");
    for (QPushButton *button : {m_mend, m_mendAll}) {
        connect(button, &QPushButton::clicked, this, [this, button] {
            if (const Mends mends = m_comparison->mendsFor(*m_pair, button == m_mendAll); !mends.empty())
                emit mendRequested(mends);
        });
    }
    m_extract->setToolTip(tr("Write the changes of low rank as a LoRA"));
    connect(m_extract, &QPushButton::clicked, this, &PairView::extractionRequested);
    display(std::nullopt, {});
}

void PairView::display(std::optional<std::size_t> pair, const std::string &device)
{
    m_pair = pair;
    m_device = device;
    m_pages->setVisible(pair.has_value());
    m_pageBar->setVisible(pair.has_value());
    m_hint->setVisible(!pair);
    describePair();
    if (!pair) {
        m_tensors = {};
        drawPage();
        return;
    }
    const TensorPairs &pairs = m_comparison->files()->pairs;
    const TensorDiff *diff = m_comparison->diffOf(*pair);
    const bool hasNewName =
        diff && diff->explanation && diff->explanation->kind == Explanation::Kind::Renamed;
    // A key that one side lacks is shown with the one that holds its values.
    m_tensors = {pairs[hasNewName && !pairs[*pair].a ? diff->renamedFrom : *pair].a,
                 pairs[hasNewName && !pairs[*pair].b ? diff->renamedTo : *pair].b};
    if (diff && !m_isPageChosen) {
        const bool hasMoved = diff->status == DiffStatus::Changed && diff->difference &&
                              (!diff->explanation || diff->explanation->isMovement());
        const QSignalBlocker notByTheUser(m_pageBar);
        m_pageBar->setCurrentIndex(hasMoved ? MovementPage : ValuesPage);
    }
    drawPage();
}

void PairView::describePair()
{
    const TensorDiff *diff = m_pair ? m_comparison->diffOf(*m_pair) : nullptr;
    const std::size_t own = m_pair ? m_comparison->mendsFor(*m_pair, false).size() : 0;
    const std::size_t alike = own > 0 ? m_comparison->mendsFor(*m_pair, true).size() : 0;
    const std::int64_t rank = diff && diff->explanation ? diff->explanation->lowRank() : 0;
    m_movement->markRank(rank);
    m_extract->setVisible(rank > 0 && m_comparison->adapterRank() > 0);
    m_mend->setVisible(own > 0);
    m_mendAll->setVisible(alike > own);
    m_mendAll->setText(tr("Add for A&ll %L1 Like It").arg(alike));
    m_title->setText(m_pair ? displayText(m_comparison->files()->pairs[*m_pair].key) : QString());
    if (!diff) {
        m_explanation->setText(m_pair ? tr("Not compared yet") : QString());
        return;
    }

    QStringList parts = {labelOf(diff->status),
                         displayText(remarkOn(m_comparison->files()->pairs[*m_pair], *diff))};
    if (diff->explanation && !diff->explanation->ops.empty()) {
        constexpr std::size_t longestOps = 400;
        parts << tr("mend with  %1")
                     .arg(displayText(joinText(opTexts(diff->explanation->ops), "; ").substr(0, longestOps)));
    } else if (diff->difference && diff->status != DiffStatus::Identical) {
        parts << tr("largest error %1").arg(numberText(diff->difference->maxAbs(), 3));
    }
    parts.removeAll(QString());
    m_explanation->setText(parts.join("  ·  "));
}

void PairView::drawPage()
{
    m_pages->setCurrentIndex(m_pageBar->currentIndex());
    for (const Page page : {ValuesPage, MovementPage}) {
        const auto tensors = page == m_pageBar->currentIndex() ? m_tensors : decltype(m_tensors)();
        if (std::exchange(m_drawn[page], tensors) == tensors)
            continue;
        const TensorPtr a = tensors.first ? realParts(tensors.first) : nullptr;
        const TensorPtr b = tensors.second ? realParts(tensors.second) : nullptr;
        if (page == ValuesPage)
            drawValues(a, b);
        else
            m_movement->display(a, b, m_device);
    }
}

void PairView::drawValues(const TensorPtr &a, const TensorPtr &b)
{
    std::vector<HeatmapSource> sources;
    if (a || b) {
        sources = {{"A", [a](const Context &) { return surfaceOf(a, "A has no such tensor"); }, m_device},
                   {"B", [b](const Context &) { return surfaceOf(b, "B has no such tensor"); }, m_device},
                   {"A − B", [a, b](const Context &) { return differenceSurface(a, b); }, m_device}};
    }
    m_heatmaps->display(sources, m_title->text());
    m_histogram->display({{"A", a}, {"B", b}}, m_device);
}

} // namespace tensorgraft
