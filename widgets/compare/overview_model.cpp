#include "widgets/compare/overview_model.h"

#include "widgets/common/plain_text.h"
#include "widgets/compare/comparison.h"
#include "widgets/compare/diff_style.h"
#include "widgets/plots/colours.h"
#include "widgets/plots/surface.h"

#include <QBrush>

#include <cmath>

namespace tensorgraft {

OverviewModel::OverviewModel(const Comparison *comparison, QObject *parent)
    : QAbstractTableModel(parent), m_comparison(comparison)
{
    connect(comparison, &Comparison::aboutToReset, this, &OverviewModel::beginResetModel);
    connect(comparison, &Comparison::reset, this, [this] {
        m_range.reset();
        endResetModel();
    });
    connect(comparison, &Comparison::pairsCompared, this, &OverviewModel::announce);
}

std::optional<std::size_t> OverviewModel::pairAt(const QModelIndex &index) const
{
    if (!index.isValid())
        return std::nullopt;
    const auto &pairs = m_comparison->files()->grid.pairAt;
    const auto found = pairs.find({index.row(), index.column()});
    return found == pairs.end() ? std::nullopt : std::optional(found->second);
}

QModelIndex OverviewModel::indexOf(std::size_t pair) const
{
    const auto [row, column] = m_comparison->files()->grid.cells[pair];
    return index(row, column);
}

int OverviewModel::rowCount(const QModelIndex &parent) const
{
    return m_comparison->files() && !parent.isValid()
               ? static_cast<int>(m_comparison->files()->grid.parameters.size())
               : 0;
}

int OverviewModel::columnCount(const QModelIndex &parent) const
{
    return m_comparison->files() && !parent.isValid()
               ? static_cast<int>(m_comparison->files()->grid.layers.size())
               : 0;
}

QVariant OverviewModel::data(const QModelIndex &index, int role) const
{
    const auto pair = pairAt(index);
    if (!pair)
        return {};
    const TensorDiff *diff = m_comparison->diffOf(*pair);
    const auto change = changeOf(*pair);
    const auto fill = [&] {
        const double span = std::log(m_range->high) - std::log(m_range->low);
        return colourAt(sequentialMap(), span > 0 ? (std::log(*change) - std::log(m_range->low)) / span : 1);
    };
    switch (role) {
    case Qt::DisplayRole:
        return !diff                                           ? "…"
               : diff->status == DiffStatus::Changed && change ? diff->explanation ? "•" : ""
                                                               : glyphOf(diff->status);
    case Qt::TextAlignmentRole: return static_cast<int>(Qt::AlignCenter);
    case Qt::BackgroundRole: return change ? QBrush(fill()) : QVariant();
    case Qt::ForegroundRole:
        return change ? QBrush(qGray(fill().rgb()) > 128 ? Qt::black : Qt::white)
               : diff ? QBrush(colourOf(diff->status))
                      : QVariant();
    case Qt::ToolTipRole:
    case Qt::AccessibleTextRole: {
        QString text = displayText(m_comparison->files()->pairs[*pair].key) + "\n" +
                       (diff ? labelOf(diff->status) : tr("not compared yet"));
        if (change)
            text += tr(", relative L2 %1").arg(numberText(*change, 3));
        if (diff && diff->explanation)
            text += "\n" + displayText(diff->explanation->summary);
        return role == Qt::ToolTipRole ? plainToolTip(text) : text;
    }
    default: return {};
    }
}

QVariant OverviewModel::headerData(int section, Qt::Orientation orientation, int role) const
{
    const bool isLayer = orientation == Qt::Horizontal;
    if ((role != Qt::DisplayRole && role != Qt::ToolTipRole) || section < 0 ||
        section >= (isLayer ? columnCount() : rowCount()))
        return {};
    const LayerGrid &grid = m_comparison->files()->grid;
    if (isLayer && !grid.layers[section])
        return role == Qt::DisplayRole ? "–" : tr("Outside the layers");
    const QString text =
        isLayer ? QString::number(*grid.layers[section]) : displayText(grid.parameters[section]);
    if (role == Qt::ToolTipRole)
        return plainToolTip(text);
    const bool hasStem = !isLayer && grid.parameters[section].starts_with(grid.stem);
    return hasStem ? displayText(grid.parameters[section].substr(grid.stem.size())) : text;
}

void OverviewModel::announce(const std::vector<std::size_t> &pairs)
{
    for (const std::size_t pair : pairs) {
        if (const auto change = changeOf(pair)) {
            const ValueRange before = m_range.value_or(ValueRange{*change, *change});
            m_range = {std::min(before.low, *change), std::max(before.high, *change)};
        }
    }
    // A wider range recolours every cell.
    emit dataChanged(index(0, 0), index(rowCount() - 1, columnCount() - 1));
}

std::optional<double> OverviewModel::changeOf(std::size_t pair) const
{
    const double change = sizeOfChange(m_comparison->summaryOf(m_comparison->files()->leaves[pair]));
    return change > 0 && std::isfinite(change) ? std::optional(change) : std::nullopt;
}

} // namespace tensorgraft
