#include "widgets/inspect/filters_page.h"

#include "core/base/text.h"
#include "core/stats/filter_bank.h"
#include "core/tensor/cast.h"
#include "widgets/plots/colours.h"
#include "widgets/plots/heatmap_row.h"

#include <QSpinBox>

#include <cmath>

namespace tensorgraft {
namespace {

constexpr std::int64_t filtersOnASheet = 32;
constexpr std::int64_t filtersBesideFrames = 8;
constexpr std::int64_t largestColourSheet = 1 << 22;

struct Selection {
    std::int64_t first;
    /// Negative for colour, where there are three.
    std::int64_t channel;
    /// Whether any of the kernels on show has frames; then all get one row of filters.
    bool oneRow;
};

/// A divisor that makes the sheet about twice as wide as high.
std::int64_t tilesAcross(std::int64_t count)
{
    std::int64_t across = std::min<std::int64_t>(count, std::llround(std::sqrt(2 * count)));
    while (count % across != 0)
        ++across;
    return across;
}

/// One scale for the whole sheet, so that faint frames and filters look faint.
QImage colourSheet(const std::array<TensorPtr, 3> &sheets, const Context &context)
{
    std::array<std::vector<float>, 3> planes;
    float reach = std::numeric_limits<float>::min();
    for (std::size_t i = 0; i < planes.size(); ++i) {
        planes[i] = readFloats(*sheets[i], 0, sheets[i]->count(), context);
        for (const float value : planes[i])
            reach = std::isfinite(value) ? std::max(reach, std::abs(value)) : reach;
    }
    QImage image(static_cast<int>(sheets[0]->shape()[1]), static_cast<int>(sheets[0]->shape()[0]),
                 QImage::Format_RGB32);
    for (int i = 0; i < sheets[0]->count(); ++i)
        image.setPixel(i % image.width(), i / image.width(),
                       colourOf({planes[0][i] / reach, planes[1][i] / reach, planes[2][i] / reach}));
    return image;
}

Surface surfaceOf(const FilterBank &bank, const Selection &selection, const Context &context)
{
    requireValues(*bank.kernel);
    if (selection.first >= bank.filters() || selection.channel >= bank.channels())
        throw Error("This kernel has only " + counted(bank.filters(), "filter") + " of " +
                    counted(bank.channels(), "channel"));
    const std::int64_t first = selection.first;
    const std::int64_t count =
        std::min(bank.filters() - first, selection.oneRow ? filtersBesideFrames : filtersOnASheet);
    const std::int64_t across = selection.oneRow ? count : tilesAcross(count);
    const auto sheet = [&](std::int64_t channel) { return bank.sheet(first, count, across, channel); };

    Surface surface{
        .squareCells = true,
        .tile = {static_cast<int>(bank.width()), static_cast<int>(bank.height())},
        .caption =
            FiltersPage::tr("filters %1 to %2 of %3").arg(first).arg(first + count - 1).arg(bank.filters()),
        .placeOf = [bank, first, across](std::int64_t row, std::int64_t column) {
            const std::int64_t tileRow = row / bank.height();
            return FiltersPage::tr("filter %1%2 at (%3, %4)")
                .arg(first + tileRow / bank.frames() * across + column / bank.width())
                .arg(bank.frames() > 1 ? FiltersPage::tr(", frame %1").arg(tileRow % bank.frames()) : "")
                .arg(row % bank.height())
                .arg(column % bank.width());
        }};
    if (bank.frames() > 1)
        surface.caption += FiltersPage::tr(" · a row for each of %1 frames").arg(bank.frames());
    if (selection.channel < 0 && bank.channels() == 3 && sheet(0)->count() <= largestColourSheet)
        surface.colours = colourSheet({sheet(0), sheet(1), sheet(2)}, context);
    else
        surface.values = sheet(std::max<std::int64_t>(selection.channel, 0));
    return surface;
}

} // namespace

FiltersPage::FiltersPage()
    : m_row(new HeatmapRow), m_first(addSpinBox(tr("From filter"))),
      m_channel(addSpinBox(tr("Input channel"), tr("RGB")))
{
    setContent(m_row);
}

bool FiltersPage::suits(const ShownTensors &shown) const
{
    return std::ranges::any_of(
        shown.tensors, [](const ShownTensor &entry) { return asFilterBank(entry.tensor).has_value(); });
}

void FiltersPage::refresh()
{
    std::vector<std::optional<FilterBank>> banks;
    std::int64_t filters = 0;
    std::int64_t channels = 0;
    bool hasFrames = false;
    for (const ShownTensor &entry : shown().tensors) {
        if (const auto &bank = banks.emplace_back(asFilterBank(entry.tensor))) {
            filters = std::max(filters, bank->filters());
            channels = std::max(channels, bank->channels());
            hasFrames = hasFrames || bank->frames() > 1;
        }
    }
    if (filters > 0) {
        const QSignalBlocker firstBlocker(m_first);
        const QSignalBlocker channelBlocker(m_channel);
        const auto last = [](std::int64_t count) {
            return static_cast<int>(std::min<std::int64_t>(count - 1, INT_MAX));
        };
        m_first->setMaximum(last(filters));
        m_first->setSingleStep(hasFrames ? filtersBesideFrames : filtersOnASheet);
        const bool wasLowest = m_channel->value() == m_channel->minimum();
        m_channel->setRange(channels == 3 ? -1 : 0, last(channels));
        m_channel->setSpecialValueText(channels == 3 ? tr("RGB") : QString());
        if (wasLowest)
            m_channel->setValue(m_channel->minimum());
    }

    const Selection selection{m_first->value(), m_channel->value(), hasFrames};
    std::vector<HeatmapSource> sources;
    for (std::size_t i = 0; i < banks.size(); ++i) {
        const auto make = [bank = banks[i], selection](const Context &context) {
            if (!bank)
                throw Error("This is not the shape of a convolution's kernel");
            return surfaceOf(*bank, selection, context);
        };
        sources.push_back({shown().tensors[i].title, make, shown().device, shown().tensors[i].isTarget});
    }
    m_row->display(sources, shown().subject);
}

} // namespace tensorgraft
