#include "widgets/map/key_model.h"

#include "core/base/text.h"
#include "core/jobs/parts.h"
#include "widgets/common/plain_text.h"
#include "widgets/common/theme.h"
#include "widgets/document/layer_folding.h"
#include "widgets/map/status_style.h"

#include <QColor>

namespace tensorgraft {

QString shapeText(const Shape &shape)
{
    QStringList sizes;
    for (const std::int64_t size : shape)
        sizes << QString::number(size);
    return shape.empty() ? "scalar" : sizes.join("×");
}

int mainTensorOf(const KeyTree &tree, int id)
{
    constexpr int mostTensors = 5;
    if (tree[id].tensor)
        return id;
    if (tree[id].kind == KeyNode::Kind::Weight)
        return tree[id + 1].tensor ? id + 1 : 0;
    if (tree[id].kind != KeyNode::Kind::Group)
        return 0;
    int largest = 0;
    int tensors = 0;
    for (int child = id + 1; child < tree[id].end; child = tree[child].end) {
        const int main = tree[child].kind == KeyNode::Kind::Group ? 0 : mainTensorOf(tree, child);
        if (main == 0 || !groupOf(tree[child].label).empty() || ++tensors > mostTensors)
            return 0;
        largest =
            largest == 0 || tree[main].tensor->count() >= tree[largest].tensor->count() ? main : largest;
    }
    return largest;
}

KeyModel::KeyModel(Side side, QObject *parent) : QAbstractItemModel(parent), m_side(side) {}

KeyModel::Layout KeyModel::layOut(const MappedSide &side, const KeyFilter &filter)
{
    const KeyTree &tree = *side.tree;
    const std::vector<bool> passes = filter.passing(side);
    const bool folds = filter.folds();
    Layout layout{std::vector<int>(tree.size(), -1)};
    layout.rows[0] = 0;
    layout.starts.reserve(tree.size() + 1);
    for (int id = 0; id < tree.size(); ++id) {
        layout.starts.push_back(static_cast<int>(layout.children.size()));
        if (layout.rows[id] < 0)
            continue;
        for (int child = id + 1; child < tree[id].end; child = tree[child].end) {
            if (passes[child] && (!folds || side.rows[child].foldedInto == child)) {
                layout.rows[child] = static_cast<int>(layout.children.size()) - layout.starts.back();
                layout.children.push_back(child);
            }
        }
    }
    layout.starts.push_back(static_cast<int>(layout.children.size()));
    return layout;
}

bool KeyModel::show(MappedPlanPtr mapping, const KeyFilter &filter)
{
    Layout layout = mapping ? layOut(mapping->side(m_side), filter) : Layout();
    const bool resets =
        !mapping || !m_mapping || mapping->side(m_side).tree != mapped().tree || layout.rows != m_layout.rows;
    if (resets)
        beginResetModel();
    m_mapping = std::move(mapping);
    m_filter = filter;
    m_layout = std::move(layout);
    // One signal for each parent would take too long, and a view repaints whole for this one.
    if (resets)
        endResetModel();
    else if (rowCount() > 0)
        emit dataChanged(index(0, 0), index(rowCount() - 1, ColumnCount - 1));
    return resets;
}

QModelIndex KeyModel::indexOf(int id) const
{
    return id > 0 && m_layout.rows[id] >= 0 ? createIndex(m_layout.rows[id], 0, id) : QModelIndex();
}

std::span<const int> KeyModel::shownChildren(int id) const
{
    if (!m_mapping)
        return {};
    return std::span(m_layout.children)
        .subspan(m_layout.starts[id], m_layout.starts[id + 1] - m_layout.starts[id]);
}

std::vector<int> KeyModel::leavesUnder(const std::vector<int> &ids) const
{
    if (ids.empty())
        return {};
    const KeyTree &keys = tree();
    // By the last selected row that holds it; 0 for none.
    std::vector<int> turn(keys.size());
    for (std::size_t i = 0; i < ids.size(); ++i)
        std::fill(turn.begin() + ids[i], turn.begin() + keys[ids[i]].end, i + 1);
    std::vector<int> leaves;
    for (int id = 1; id < keys.size(); ++id) {
        const int shown = representative(id);
        if (turn[shown] > 0 && m_layout.rows[shown] >= 0 && keys[id].isLeaf())
            leaves.push_back(id);
    }
    if (ids.size() > 1)
        std::ranges::stable_sort(leaves, {}, [&](int id) { return turn[representative(id)]; });
    return leaves;
}

QModelIndex KeyModel::index(int row, int column, const QModelIndex &parent) const
{
    if (row < 0 || row >= rowCount(parent) || column < 0 || column >= ColumnCount)
        return {};
    return createIndex(row, column, shownChildren(idOf(parent))[row]);
}

QModelIndex KeyModel::parent(const QModelIndex &child) const
{
    return child.isValid() ? indexOf(tree()[idOf(child)].parent) : QModelIndex();
}

int KeyModel::rowCount(const QModelIndex &parent) const
{
    return parent.column() > 0 ? 0 : static_cast<int>(shownChildren(idOf(parent)).size());
}

QString KeyModel::textOf(int id, int column) const
{
    const KeyNode &node = tree()[id];
    const MappedSide::Row &row = mapped().rows[id];
    const bool isFolded = m_filter.folds() && row.lastTwin > 0;
    if (column == NameColumn)
        return displayText(isFolded ? foldedLabel(node.label, tree()[row.lastTwin].label) : node.label);
    if (column >= ParametersColumn) {
        const RowSize size = mapped().sizes.empty() ? RowSize() : mapped().sizes[id];
        const std::int64_t count = column == SizeColumn ? size.bytes : size.parameters;
        return count == 0 ? QString()
                          : (isFolded ? tr("%1 each") : "%1")
                                .arg(displayText(column == SizeColumn ? formatBytes(count)
                                                                      : formatParameters(count)));
    }
    if (const int main = mainTensorOf(tree(), id); main > 0) {
        // A part's own row shows it as it is stored.
        const Composite *weight = main != id && tree()[main].isBulk ? tree()[main].weight.get() : nullptr;
        if (weight && column == DTypeColumn)
            return displayText(weight->encoding);
        // Packed parts have shapes of their own, which say little.
        const Tensor &tensor = weight && weight->value ? *weight->value : *tree()[main].tensor;
        if (column == ShapeColumn)
            return shapeText(tensor.shape()) + (node.kind == KeyNode::Kind::Group
                                                    ? " +" + QString::number(tree().childrenOf(id).size() - 1)
                                                    : QString());
        // A quantised tensor is known by its storage, and a shape without values by its dtype.
        const std::string stored =
            tensor.hasData() || tensor.dtype() == DType::Opaque ? tensor.storedAs() : "";
        return displayText(stored.empty() ? dtypeName(tensor.dtype()) : stored);
    }
    if (column == DTypeColumn)
        return {};
    if (node.isLeaf())
        return displayText(node.valueText);
    const int layers = isFolded ? (row.lastTwin - id) / (node.end - id) + 1 : 1;
    if (row.status >= Status::Suggested)
        return QString::number(row.count * layers) + ' ' + nameOf(row.status);
    return isFolded ? countOf(layers, "layer") : countOf(node.leaves, "key");
}

QString KeyModel::describeRow(int id) const
{
    const KeyNode &node = tree()[id];
    QStringList parts{displayText(node.kind == KeyNode::Kind::Heading  ? node.label
                                  : node.kind == KeyNode::Kind::Weight ? node.weightKey
                                                                       : node.key),
                      textOf(id, ShapeColumn), textOf(id, DTypeColumn), nameOf(mapped().rows[id].status)};
    parts.removeAll(QString());
    return parts.join(", ");
}

QVariant KeyModel::data(const QModelIndex &index, int role) const
{
    if (!index.isValid())
        return {};
    const int id = idOf(index);
    const Status status = mapped().rows[id].status;
    const bool isLeaf = tree()[id].isLeaf() || mainTensorOf(tree(), id) > 0;
    switch (role) {
    case Qt::DisplayRole: return textOf(id, index.column());
    case Qt::DecorationRole: return index.column() == NameColumn ? QVariant(glyphOf(status)) : QVariant();
    case Qt::ForegroundRole:
        if (index.column() == ShapeColumn && status >= (isLeaf ? Status::Mismatch : Status::Suggested))
            return colorOf(status);
        if (status <= Status::Ignored || index.column() == DTypeColumn ||
            (index.column() == ShapeColumn && !isLeaf))
            return colorOf(Hue::Grey);
        return {};
    case Qt::TextAlignmentRole:
        return index.column() >= ParametersColumn ? QVariant(Qt::AlignRight | Qt::AlignVCenter) : QVariant();
    case Qt::ToolTipRole: return plainToolTip(describeRow(id));
    case Qt::AccessibleTextRole:
        return index.column() == NameColumn ? describeRow(id) : textOf(id, index.column());
    case KeyRole: return QString::fromStdString(tree()[id].key);
    case StatusRole: return static_cast<int>(status);
    default: return {};
    }
}

QVariant KeyModel::headerData(int section, Qt::Orientation orientation, int role) const
{
    if (role == Qt::TextAlignmentRole && section >= ParametersColumn)
        return {Qt::AlignRight | Qt::AlignVCenter};
    if (orientation != Qt::Horizontal || role != Qt::DisplayRole)
        return {};
    return QStringList{tr("Key"), tr("Shape"), tr("Dtype"), tr("Parameters"), tr("Size")}.value(section);
}

Qt::ItemFlags KeyModel::flags(const QModelIndex &index) const
{
    if (!index.isValid())
        return {};
    const KeyNode &node = tree()[idOf(index)];
    Qt::ItemFlags flags = Qt::ItemIsEnabled | Qt::ItemIsSelectable;
    flags.setFlag(Qt::ItemIsDragEnabled,
                  node.section == KeyNode::Section::Root && node.kind != KeyNode::Kind::Heading);
    return flags.setFlag(Qt::ItemNeverHasChildren, node.isLeaf());
}

} // namespace tensorgraft
