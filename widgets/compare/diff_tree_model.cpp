#include "widgets/compare/diff_tree_model.h"

#include "core/base/text.h"
#include "core/diff/report.h"
#include "widgets/common/plain_text.h"
#include "widgets/compare/comparison.h"
#include "widgets/compare/diff_style.h"
#include "widgets/plots/surface.h"

#include <QGuiApplication>
#include <QPalette>

#include <cmath>

namespace tensorgraft {
namespace {

int idOf(const QModelIndex &index)
{
    return static_cast<int>(index.internalId());
}

QVariant alignmentOf(int column)
{
    const bool isSize = column == DiffTreeModel::MaxAbsColumn || column == DiffTreeModel::RelativeColumn;
    const Qt::Alignment across = column == DiffTreeModel::CosineColumn ? Qt::AlignHCenter
                                 : isSize                              ? Qt::AlignRight
                                                                       : Qt::AlignLeft;
    return static_cast<int>(across | Qt::AlignVCenter);
}

} // namespace

DiffTreeModel::DiffTreeModel(const Comparison *comparison, QObject *parent)
    : QAbstractItemModel(parent), m_comparison(comparison)
{
    connect(comparison, &Comparison::aboutToReset, this, &DiffTreeModel::beginResetModel);
    connect(comparison, &Comparison::reset, this, &DiffTreeModel::endResetModel);
    connect(comparison, &Comparison::pairsCompared, this, &DiffTreeModel::announce);
}

QModelIndex DiffTreeModel::indexOf(int id, int column) const
{
    return id > 0 ? createIndex(m_comparison->files()->rows[id].position, column, id) : QModelIndex();
}

QModelIndex DiffTreeModel::index(int row, int column, const QModelIndex &parent) const
{
    if (!hasIndex(row, column, parent))
        return {};
    return createIndex(row, column, m_comparison->files()->rows[idOf(parent)].children[row]);
}

QModelIndex DiffTreeModel::parent(const QModelIndex &child) const
{
    return child.isValid() ? indexOf(m_comparison->files()->tree[idOf(child)].parent) : QModelIndex();
}

int DiffTreeModel::rowCount(const QModelIndex &parent) const
{
    const auto &files = m_comparison->files();
    return files && parent.column() <= 0 ? static_cast<int>(files->rows[idOf(parent)].children.size()) : 0;
}

QVariant DiffTreeModel::data(const QModelIndex &index, int role) const
{
    if (!index.isValid())
        return {};
    const int id = idOf(index);
    const int column = index.column();
    const DiffSummary &summary = m_comparison->summaryOf(id);
    switch (role) {
    case Qt::DisplayRole: return textOf(id, column);
    case Qt::ToolTipRole:
        return plainToolTip(column == KeyColumn ? displayText(m_comparison->files()->tree[id].key)
                                                : textOf(id, column));
    case Qt::TextAlignmentRole: return alignmentOf(column);
    case Qt::BackgroundRole:
        return column == RelativeColumn && summary.difference ? tintFor(summary.difference->relativeL2())
                                                              : QVariant();
    case Qt::ForegroundRole:
        if (column != StatusColumn)
            return {};
        if (summary.disagreeing() == 0 && summary.total() < m_comparison->files()->tree[id].leaves)
            return QGuiApplication::palette().brush(QPalette::Disabled, QPalette::Text);
        return QBrush(colourOf(*worstOf(summary)));
    case SortRole: return column == KeyColumn ? id : sortValueOf(id, column);
    case IdRole: return id;
    default: return {};
    }
}

QVariant DiffTreeModel::headerData(int section, Qt::Orientation orientation, int role) const
{
    if (orientation != Qt::Horizontal || section < 0 || section >= ColumnCount)
        return {};
    if (role == Qt::DisplayRole)
        return QStringList{tr("Key"),         tr("Status"), tr("Max |A − B|"),
                           tr("Relative L2"), tr("Cosine"), tr("Explanation")}[section];
    return role == Qt::TextAlignmentRole ? alignmentOf(section) : QVariant();
}

void DiffTreeModel::announce(const std::vector<std::size_t> &pairs)
{
    const ComparedFiles &files = *m_comparison->files();
    // For each parent, the first and the last child that changed.
    std::map<int, std::pair<int, int>, std::greater<>> spans;
    for (const std::size_t pair : pairs) {
        for (int id = files.leaves[pair]; id > 0; id = files.tree[id].parent) {
            auto &[first, last] = spans.try_emplace(files.tree[id].parent, id, id).first->second;
            first = std::min(first, id);
            last = std::max(last, id);
        }
    }
    for (const auto &[parent, span] : spans)
        emit dataChanged(indexOf(span.first, StatusColumn), indexOf(span.second, ColumnCount - 1));
}

QString DiffTreeModel::textOf(int id, int column) const
{
    const ComparedFiles &files = *m_comparison->files();
    const DiffSummary &summary = m_comparison->summaryOf(id);
    const bool isWhole = summary.total() == files.tree[id].leaves;
    if (column == KeyColumn)
        return displayText(files.tree[id].label);
    if (column == StatusColumn)
        return isWhole || summary.disagreeing() > 0 ? labelOf(*worstOf(summary)) : tr("… not yet");
    if (column == RemarkColumn) {
        if (const auto pair = files.rows[id].pair; pair && isWhole)
            return displayText(remarkOn(files.pairs[*pair], *m_comparison->diffOf(*pair)));
        return summary.disagreeing() > 0 ? QString::fromStdString(summary.describe()) : QString();
    }
    if (!summary.difference || summary.count(DiffStatus::Identical) == summary.total())
        return {};
    return column == CosineColumn ? QString::number(summary.difference->cosine(), 'f', 5)
                                  : numberText(column == MaxAbsColumn ? summary.difference->maxAbs()
                                                                      : summary.difference->relativeL2(),
                                               3);
}

QVariant DiffTreeModel::sortValueOf(int id, int column) const
{
    const DiffSummary &summary = m_comparison->summaryOf(id);
    const double change = sizeOfChange(summary);
    const Difference difference = summary.difference.value_or(Difference());
    switch (column) {
    case StatusColumn: return worstOf(summary) ? static_cast<int>(*worstOf(summary)) : -1;
    case MaxAbsColumn: return std::isinf(change) ? change : difference.maxAbs();
    case RelativeColumn: return change;
    case CosineColumn: return std::isinf(change) ? -change : difference.cosine();
    default: return textOf(id, column);
    }
}

DiffTreeFilter::DiffTreeFilter(const Comparison *comparison, QObject *parent)
    : QSortFilterProxyModel(parent), m_comparison(comparison), m_model(new DiffTreeModel(comparison, this))
{
    setSourceModel(m_model);
    setSortRole(DiffTreeModel::SortRole);
}

void DiffTreeFilter::setFilter(bool differencesOnly, const QString &search)
{
    m_differencesOnly = differencesOnly;
    m_search = lowerCase(search.trimmed().toStdString());
    invalidate();
}

bool DiffTreeFilter::hasChildren(const QModelIndex &parent) const
{
    // The base class would sort and filter every closed group to find out.
    return parent.isValid() ? m_model->hasChildren(mapToSource(parent)) : rowCount() > 0;
}

bool DiffTreeFilter::filterAcceptsRow(int row, const QModelIndex &parent) const
{
    const ComparedFiles &files = *m_comparison->files();
    const auto mayDiffer = [&](int id) {
        const DiffSummary &summary = m_comparison->summaryOf(id);
        return !m_differencesOnly || summary.disagreeing() > 0 || summary.total() < files.tree[id].leaves;
    };
    const int id = files.rows[idOf(parent)].children[row];
    if (m_search.empty())
        return mayDiffer(id);
    for (int below = id; below < files.tree[id].end; ++below) {
        if (files.tree.searchKey(below).find(m_search) != std::string::npos && mayDiffer(below))
            return true;
    }
    return false;
}

} // namespace tensorgraft
