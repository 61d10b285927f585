#pragma once

#include <QWidget>

#include <optional>

class QTableView;

namespace tensorgraft {

class Comparison;
class OverviewModel;

/// The whole comparison at a glance, as a heatmap of layers and parameters, with its legend.
class Overview : public QWidget {
    Q_OBJECT

public:
    explicit Overview(const Comparison *comparison, QWidget *parent = nullptr);

    void select(std::optional<std::size_t> pair);

signals:
    void pairChosen(std::size_t pair);

private:
    OverviewModel *m_model;
    QTableView *m_table;
};

} // namespace tensorgraft
