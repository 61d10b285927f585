#include "widgets/compare/most_changed.h"

#include "core/base/text.h"
#include "core/diff/report.h"
#include "widgets/common/plain_text.h"
#include "widgets/compare/comparison.h"
#include "widgets/compare/diff_style.h"
#include "widgets/plots/surface.h"

#include <numeric>

namespace tensorgraft {
namespace {

QVariant alignmentOf(int column)
{
    const bool isNumber =
        column == MostChangedModel::RelativeColumn || column == MostChangedModel::MaxAbsColumn;
    return static_cast<int>((isNumber ? Qt::AlignRight : Qt::AlignLeft) | Qt::AlignVCenter);
}

} // namespace

MostChangedModel::MostChangedModel(const Comparison *comparison, QObject *parent)
    : QAbstractTableModel(parent), m_comparison(comparison)
{
    connect(comparison, &Comparison::aboutToReset, this, [this] { choose({}); });
    connect(comparison, &Comparison::pairsCompared, this, [this](std::vector<std::size_t> pairs) {
        pairs.insert(pairs.end(), m_pairs.begin(), m_pairs.end());
        // A renamed tensor arrives twice.
        std::ranges::sort(pairs);
        pairs.erase(std::unique(pairs.begin(), pairs.end()), pairs.end());
        choose(pairs);
    });
}

void MostChangedModel::setSearch(const QString &search)
{
    const std::string wanted = lowerCase(search.trimmed().toStdString());
    if (std::exchange(m_search, wanted) == wanted || !m_comparison->files())
        return;
    std::vector<std::size_t> all(m_comparison->files()->pairs.size());
    std::iota(all.begin(), all.end(), 0);
    choose(all);
}

void MostChangedModel::choose(const std::vector<std::size_t> &pairs)
{
    std::vector<std::pair<double, std::size_t>> ranked;
    for (const std::size_t pair : pairs) {
        const ComparedFiles &files = *m_comparison->files();
        const TensorDiff *diff = m_comparison->diffOf(pair);
        if (diff && diff->status == DiffStatus::Changed && diff->difference &&
            files.tree.searchKey(files.leaves[pair]).find(m_search) != std::string::npos)
            ranked.emplace_back(-sizeOfChange(m_comparison->summaryOf(files.leaves[pair])), pair);
    }
    const auto end = ranked.begin() + static_cast<std::ptrdiff_t>(std::min(ranked.size(), mostRows));
    std::ranges::partial_sort(ranked, end);
    std::vector<std::size_t> chosen;
    std::transform(ranked.begin(), end, std::back_inserter(chosen),
                   [](const auto &entry) { return entry.second; });
    if (chosen != m_pairs) {
        beginResetModel();
        m_pairs = std::move(chosen);
        endResetModel();
    } else if (!m_pairs.empty()) {
        emit dataChanged(index(0, RemarkColumn), index(rowCount({}) - 1, RemarkColumn));
    }
}

QModelIndex MostChangedModel::indexOf(std::optional<std::size_t> pair) const
{
    return index(static_cast<int>(std::find(m_pairs.begin(), m_pairs.end(), pair) - m_pairs.begin()),
                 KeyColumn);
}

int MostChangedModel::rowCount(const QModelIndex &parent) const
{
    return parent.isValid() ? 0 : static_cast<int>(m_pairs.size());
}

QVariant MostChangedModel::data(const QModelIndex &index, int role) const
{
    if (!index.isValid())
        return {};
    const TensorPair &pair = m_comparison->files()->pairs[pairAt(index.row())];
    const TensorDiff &diff = *m_comparison->diffOf(pairAt(index.row()));
    if (role == Qt::TextAlignmentRole)
        return alignmentOf(index.column());
    if (role == Qt::BackgroundRole && index.column() == RelativeColumn)
        return tintFor(diff.difference->relativeL2());
    if (role != Qt::DisplayRole && role != Qt::ToolTipRole)
        return {};
    const QString text = index.column() == KeyColumn        ? displayText(pair.key)
                         : index.column() == RelativeColumn ? numberText(diff.difference->relativeL2(), 3)
                         : index.column() == MaxAbsColumn   ? numberText(diff.difference->maxAbs(), 3)
                                                            : displayText(remarkOn(pair, diff));
    return role == Qt::ToolTipRole ? plainToolTip(text) : text;
}

QVariant MostChangedModel::headerData(int section, Qt::Orientation orientation, int role) const
{
    if (orientation != Qt::Horizontal || section < 0 || section >= ColumnCount)
        return {};
    if (role == Qt::DisplayRole)
        return QStringList{tr("Key"), tr("Relative L2"), tr("Max |A − B|"), tr("Explanation")}[section];
    return role == Qt::TextAlignmentRole ? alignmentOf(section) : QVariant();
}

} // namespace tensorgraft
