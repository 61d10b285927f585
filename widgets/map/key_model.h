#pragma once

#include "widgets/map/key_filter.h"

#include <QAbstractItemModel>

namespace tensorgraft {

/// One side of a mapping, filtered. An index's internal id is its node's.
class KeyModel : public QAbstractItemModel {
public:
    enum Column { NameColumn, ShapeColumn, DTypeColumn, ParametersColumn, SizeColumn, ColumnCount };
    enum Role { KeyRole = Qt::UserRole, StatusRole };

    explicit KeyModel(Side side, QObject *parent = nullptr);

    /// `mapping` may be null. Resets only when other rows are shown, and returns whether it did.
    bool show(MappedPlanPtr mapping, const KeyFilter &filter);

    const MappedPlanPtr &mapping() const { return m_mapping; }
    const KeyFilter &filter() const { return m_filter; }
    Side side() const { return m_side; }
    const MappedSide &mapped() const { return m_mapping->side(m_side); }
    const KeyTree &tree() const { return *mapped().tree; }

    /// 0 for an invalid index.
    static int idOf(const QModelIndex &index)
    {
        return index.isValid() ? static_cast<int>(index.internalId()) : 0;
    }
    /// Invalid for a row that is not shown.
    QModelIndex indexOf(int id) const;
    std::span<const int> shownChildren(int id) const;
    /// The row itself, or the one that it is folded into.
    int representative(int id) const { return m_filter.folds() ? mapped().rows[id].foldedInto : id; }
    /// The leaves that these rows stand for, in their order: those that pass the filter, in all layers folded
    /// into them.
    std::vector<int> leavesUnder(const std::vector<int> &ids) const;

    QModelIndex index(int row, int column, const QModelIndex &parent = {}) const override;
    QModelIndex parent(const QModelIndex &child) const override;
    int rowCount(const QModelIndex &parent = {}) const override;
    int columnCount(const QModelIndex & /*parent*/ = {}) const override { return ColumnCount; }
    QVariant data(const QModelIndex &index, int role) const override;
    QVariant headerData(int section, Qt::Orientation orientation, int role) const override;
    Qt::ItemFlags flags(const QModelIndex &index) const override;

private:
    struct Layout {
        /// By id; -1 when hidden.
        std::vector<int> rows;
        /// The shown children of `id` are children[starts[id]] up to children[starts[id + 1]].
        std::vector<int> starts;
        std::vector<int> children;
    };

    static Layout layOut(const MappedSide &side, const KeyFilter &filter);
    QString textOf(int id, int column) const;
    QString describeRow(int id) const;

    Side m_side;
    MappedPlanPtr m_mapping;
    KeyFilter m_filter;
    Layout m_layout;
};

/// For a tensor, itself; for a group of a few tensors and nothing else, the largest; otherwise 0.
int mainTensorOf(const KeyTree &tree, int id);

/// "1×197×768".
QString shapeText(const Shape &shape);

} // namespace tensorgraft
