#include "widgets/inspect/positions_page.h"

#include "core/base/text.h"
#include "core/stats/position_table.h"
#include "core/tensor/views.h"
#include "widgets/plots/colours.h"
#include "widgets/plots/heatmap_row.h"

#include <QComboBox>
#include <QSpinBox>

namespace tensorgraft {
namespace {

enum class View { Tokens, Channel, Cosine, Principal };

QString captionOf(const PositionTable &table)
{
    QString caption = table.rows == 1 ? PositionsPage::tr("%1 positions").arg(table.columns)
                                      : QString("%1 × %2").arg(table.rows / table.frames).arg(table.columns);
    if (table.frames > 1)
        caption = PositionsPage::tr("%1 frames of %2").arg(table.frames).arg(caption);
    if (table.prefix > 0)
        caption += " + " + QString::fromStdString(counted(table.prefix, "prefix token"));
    return caption;
}

/// `position` counts from the grid's first token, so the prefix is negative.
QString tokenText(const PositionTable &table, std::int64_t position)
{
    if (position < 0)
        return PositionsPage::tr("prefix token %1").arg(position + table.prefix);
    const QString token = PositionsPage::tr("token %1").arg(position + table.prefix);
    return table.rows == 1 ? token
                           : QString("%1 (%2, %3)")
                                 .arg(token)
                                 .arg(position / table.columns)
                                 .arg(position % table.columns);
}

Surface tokensByChannels(const PositionTable &table)
{
    return {.values = table.gridTokens(),
            .apart = table.prefixTokens(),
            .rowLabel = PositionsPage::tr("position"),
            .columnLabel = PositionsPage::tr("channel"),
            .caption = captionOf(table),
            .placeOf = [table](std::int64_t row, std::int64_t column) {
                return PositionsPage::tr("%1, channel %2").arg(tokenText(table, row)).arg(column);
            }};
}

/// With a cell for each token, and the prefix in a row above.
Surface gridSurface(const PositionTable &table)
{
    return {.squareCells = table.rows > 1,
            .tile = table.frames > 1
                        ? QSize(static_cast<int>(table.columns), static_cast<int>(table.rows / table.frames))
                        : QSize(),
            .caption = captionOf(table),
            .placeOf = [table](std::int64_t row, std::int64_t column) {
                return tokenText(table, row < 0 ? column - table.prefix : row * table.columns + column);
            }};
}

Surface channelOnGrid(const PositionTable &table, std::int64_t channel)
{
    if (channel >= table.channels())
        throw Error("This table has only " + counted(table.channels(), "channel"));
    Surface surface = gridSurface(table);
    surface.values = reshaped(sliced(table.gridTokens(), 1, channel, 1), {table.rows, table.columns});
    if (table.prefix > 0)
        surface.apart = reshaped(sliced(table.prefixTokens(), 1, channel, 1), {1, table.prefix});
    return surface;
}

Surface cosineSurface(const PositionTable &table, int mostTiles, const Context &context)
{
    const CosineMosaic mosaic = cosineMosaic(table, mostTiles, context);
    const bool isSequence = mosaic.tileRows == 1;
    const std::int64_t tiles = std::ssize(mosaic.rows) * std::ssize(mosaic.columns);
    QString caption = captionOf(table);
    if (tiles < table.rows * table.columns)
        caption += PositionsPage::tr(" · %1 of the positions").arg(tiles);
    return {.values = mosaic.sheet,
            .scale = Surface::Scale::Cosine,
            .squareCells = true,
            .tile = isSequence
                        ? QSize()
                        : QSize(static_cast<int>(mosaic.tileColumns), static_cast<int>(mosaic.tileRows)),
            .caption = caption,
            .placeOf = [mosaic, isSequence](std::int64_t row, std::int64_t column) {
                if (isSequence)
                    return PositionsPage::tr("%1 with %2").arg(mosaic.columns[row]).arg(column);
                return PositionsPage::tr("(%1, %2) with (%3, %4)")
                    .arg(mosaic.rows[row / mosaic.tileRows])
                    .arg(mosaic.columns[column / mosaic.tileColumns])
                    .arg(row % mosaic.tileRows)
                    .arg(column % mosaic.tileColumns);
            }};
}

/// In the directions of `reference` where it has as many channels, so that equal tokens get equal colours.
Surface principalSurface(const PositionTable &table, const PositionTable &reference, const Context &context)
{
    const bool isShared = reference.channels() == table.channels() && reference.tokens->hasData();
    const PrincipalColours directions(isShared ? reference : table, context);
    const std::vector<std::array<float, 3>> places = directions.project(table, context);
    const auto paint = [&](std::int64_t first, std::int64_t rows, std::int64_t columns) {
        QImage image(static_cast<int>(columns), static_cast<int>(rows), QImage::Format_RGB32);
        for (int i = 0; i < rows * columns; ++i)
            image.setPixel(i % image.width(), i / image.width(), colourOf(places[first + i]));
        return image;
    };
    Surface surface = gridSurface(table);
    surface.colours = paint(table.prefix, table.rows, table.columns);
    surface.apartColours = paint(0, 1, table.prefix);
    if (!isShared || reference.tokens == table.tokens)
        surface.caption +=
            PositionsPage::tr(" · %1% of the variance").arg(qRound(100 * directions.explained()));
    return surface;
}

} // namespace

PositionsPage::PositionsPage() : m_row(new HeatmapRow), m_view(new QComboBox)
{
    setContent(m_row);
    m_view->addItems(
        {tr("Tokens by channels"), tr("One channel"), tr("Cosine similarity"), tr("PCA colours")});
    m_view->setAccessibleName(tr("View of the positions"));
    addControl({}, m_view);
    connect(m_view, &QComboBox::currentIndexChanged, this, &PositionsPage::refresh);
    m_channel = addSpinBox(tr("Channel"));
    m_tiles = addSpinBox(tr("Tiles"));
    {
        const QSignalBlocker blocker(m_tiles);
        m_tiles->setRange(1, 27);
        m_tiles->setValue(7);
    }
    m_gridWidth = addSpinBox(tr("Grid width"));
    m_gridWidth->setSpecialValueText(tr("auto"));
    m_gridWidth->setMaximum(9999);
    m_prefix = addSpinBox(tr("Prefix"), tr("auto"));
}

bool PositionsPage::suits(const ShownTensors &shown) const
{
    return std::ranges::any_of(shown.tensors, [](const ShownTensor &entry) {
        const auto table = asPositionTable(entry.tensor);
        const bool hasBatchAxis = entry.tensor->rank() == 3 && entry.tensor->shape()[0] == 1;
        return table && (!entry.grid.empty() || (hasBatchAxis && table->rows > 1) ||
                         entry.title.contains("pos", Qt::CaseInsensitive));
    });
}

void PositionsPage::refresh()
{
    const auto view = static_cast<View>(m_view->currentIndex());
    setControlVisible(m_channel, view == View::Channel);
    setControlVisible(m_tiles, view == View::Cosine);

    std::vector<std::optional<PositionTable>> tables;
    std::optional<PositionTable> reference;
    std::int64_t channels = 0;
    for (const ShownTensor &entry : shown().tensors) {
        const auto &table = tables.emplace_back(asPositionTable(
            entry.tensor,
            m_gridWidth->value() > 0 && entry.grid.empty() ? Shape{-1, m_gridWidth->value()} : entry.grid,
            m_prefix->value() >= 0 ? m_prefix->value() : entry.prefixTokens));
        reference = reference ? reference : table;
        channels = std::max(channels, table ? table->channels() : 0);
    }
    if (channels > 0) {
        const QSignalBlocker blocker(m_channel);
        m_channel->setMaximum(static_cast<int>(std::min<std::int64_t>(channels - 1, INT_MAX)));
    }

    std::vector<HeatmapSource> sources;
    for (std::size_t i = 0; i < tables.size(); ++i) {
        const auto make = [table = tables[i], reference, view, channel = m_channel->value(),
                           tiles = m_tiles->value()](const Context &context) {
            if (!table)
                throw Error("This is not the shape of a position table");
            requireValues(*table->tokens);
            return view == View::Tokens    ? tokensByChannels(*table)
                   : view == View::Channel ? channelOnGrid(*table, channel)
                   : view == View::Cosine  ? cosineSurface(*table, tiles, context)
                                           : principalSurface(*table, *reference, context);
        };
        sources.push_back({shown().tensors[i].title, make, shown().device, shown().tensors[i].isTarget});
    }
    m_row->display(sources, shown().subject + m_view->currentText());
}

} // namespace tensorgraft
