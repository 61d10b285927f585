#pragma once

#include <QSortFilterProxyModel>

namespace tensorgraft {

class Comparison;

/// A comparison's keys, with each group summing up what is below it.
class DiffTreeModel : public QAbstractItemModel {
    Q_OBJECT

public:
    enum Column {
        KeyColumn,
        StatusColumn,
        MaxAbsColumn,
        RelativeColumn,
        CosineColumn,
        RemarkColumn,
        ColumnCount
    };
    enum Role {
        SortRole = Qt::UserRole,
        /// The row's id in the tree of keys.
        IdRole,
    };

    explicit DiffTreeModel(const Comparison *comparison, QObject *parent = nullptr);

    QModelIndex indexOf(int id, int column = KeyColumn) const;

    QModelIndex index(int row, int column, const QModelIndex &parent) const override;
    QModelIndex parent(const QModelIndex &child) const override;
    int rowCount(const QModelIndex &parent) const override;
    int columnCount(const QModelIndex & /*parent*/) const override { return ColumnCount; }
    QVariant data(const QModelIndex &index, int role) const override;
    QVariant headerData(int section, Qt::Orientation orientation, int role) const override;

private:
    void announce(const std::vector<std::size_t> &pairs);
    QString textOf(int id, int column) const;
    QVariant sortValueOf(int id, int column) const;

    const Comparison *m_comparison;
};

/// Sorts, searches, and hides what agrees. A group is judged by its sums, without visiting its rows.
class DiffTreeFilter : public QSortFilterProxyModel {
    Q_OBJECT

public:
    explicit DiffTreeFilter(const Comparison *comparison, QObject *parent = nullptr);

    void setFilter(bool differencesOnly, const QString &search);
    QModelIndex indexOf(int id) const { return mapFromSource(m_model->indexOf(id)); }
    bool hasChildren(const QModelIndex &parent) const override;

protected:
    bool filterAcceptsRow(int row, const QModelIndex &parent) const override;

private:
    const Comparison *m_comparison;
    DiffTreeModel *m_model;
    bool m_differencesOnly = false;
    std::string m_search;
};

} // namespace tensorgraft
