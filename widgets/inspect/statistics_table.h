#pragma once

#include "core/stats/statistics.h"
#include "widgets/inspect/inspector_page.h"
#include "widgets/jobs/job_runner.h"

class QLabel;
class QTableWidget;

namespace tensorgraft {

/// A column for each tensor: dtype and shape at once, and the statistics when a worker has them.
class StatisticsTable : public QWidget {
    Q_OBJECT

public:
    explicit StatisticsTable(QWidget *parent = nullptr);

    void display(const std::vector<ShownTensor> &tensors, const std::string &device);
    QSize sizeHint() const override;

private:
    enum Row {
        DTypeRow,
        ShapeRow,
        MinRow,
        MaxRow,
        MeanRow,
        DeviationRow,
        ZerosRow,
        NanRow,
        InfRow,
        RowCount
    };

    void setCell(Row row, int column, const QString &text, bool isAlarming = false);
    void fill(int column, const Statistics &statistics);
    void tell(const QString &message);

    QTableWidget *m_table;
    QLabel *m_message;
    /// Of the tensors last on show, which a change to the recipe mostly leaves as they are.
    std::vector<std::pair<std::weak_ptr<const Tensor>, Statistics>> m_known;
    JobRunner m_runner;
};

} // namespace tensorgraft
