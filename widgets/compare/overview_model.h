#pragma once

#include "core/stats/picture.h"

#include <QAbstractTableModel>

namespace tensorgraft {

class Comparison;

/// Layers across and parameters down, coloured by how much each tensor changed.
class OverviewModel : public QAbstractTableModel {
    Q_OBJECT

public:
    explicit OverviewModel(const Comparison *comparison, QObject *parent = nullptr);

    std::optional<std::size_t> pairAt(const QModelIndex &index) const;
    QModelIndex indexOf(std::size_t pair) const;
    /// The relative L2 at the two ends of the colours, which are logarithmic. Empty while nothing has
    /// changed.
    const std::optional<ValueRange> &range() const { return m_range; }

    int rowCount(const QModelIndex &parent = {}) const override;
    int columnCount(const QModelIndex &parent = {}) const override;
    QVariant data(const QModelIndex &index, int role) const override;
    QVariant headerData(int section, Qt::Orientation orientation, int role) const override;

private:
    void announce(const std::vector<std::size_t> &pairs);
    /// Empty where there is no change to measure.
    std::optional<double> changeOf(std::size_t pair) const;

    const Comparison *m_comparison;
    std::optional<ValueRange> m_range;
};

} // namespace tensorgraft
