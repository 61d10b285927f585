#pragma once

#include <QAbstractTableModel>

#include <optional>

namespace tensorgraft {

class Comparison;

/// The tensors that changed most, by relative L2, as a flat list.
class MostChangedModel : public QAbstractTableModel {
    Q_OBJECT

public:
    enum Column { KeyColumn, RelativeColumn, MaxAbsColumn, RemarkColumn, ColumnCount };
    static constexpr std::size_t mostRows = 200;

    explicit MostChangedModel(const Comparison *comparison, QObject *parent = nullptr);

    void setSearch(const QString &search);
    std::size_t pairAt(int row) const { return m_pairs[row]; }
    /// Invalid for a pair that is not listed.
    QModelIndex indexOf(std::optional<std::size_t> pair) const;

    int rowCount(const QModelIndex &parent) const override;
    int columnCount(const QModelIndex &parent) const override { return parent.isValid() ? 0 : ColumnCount; }
    QVariant data(const QModelIndex &index, int role) const override;
    QVariant headerData(int section, Qt::Orientation orientation, int role) const override;

private:
    /// Lists the most changed of these.
    void choose(const std::vector<std::size_t> &pairs);

    const Comparison *m_comparison;
    std::string m_search;
    std::vector<std::size_t> m_pairs;
};

} // namespace tensorgraft
