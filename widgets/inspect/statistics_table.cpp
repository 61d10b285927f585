#include "widgets/inspect/statistics_table.h"

#include "core/stats/chunk_reader.h"
#include "widgets/common/plain_text.h"
#include "widgets/plots/colours.h"
#include "widgets/plots/surface.h"

#include <QHeaderView>
#include <QLabel>
#include <QTableWidget>
#include <QVBoxLayout>

namespace tensorgraft {

StatisticsTable::StatisticsTable(QWidget *parent)
    : QWidget(parent), m_table(new QTableWidget(RowCount, 0)), m_message(plainLabel())
{
    auto *layout = new QVBoxLayout(this);
    layout->setContentsMargins({});
    layout->addWidget(m_table, 1);
    layout->addWidget(m_message);
    m_message->setWordWrap(true);
    m_message->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);

    m_table->setAccessibleName(tr("Statistics"));
    m_table->setVerticalHeaderLabels({tr("dtype"), tr("shape"), tr("min"), tr("max"), tr("mean"),
                                      tr("deviation"), tr("zeros"), "NaN", "Inf"});
    m_table->setEditTriggers(QAbstractItemView::NoEditTriggers);
    m_table->setSelectionMode(QAbstractItemView::SingleSelection);
    m_table->setTabKeyNavigation(false);
    m_table->setShowGrid(false);
    m_table->setWordWrap(false);
    m_table->setAlternatingRowColors(true);
    m_table->horizontalHeader()->setSectionResizeMode(QHeaderView::Stretch);
    m_table->horizontalHeader()->setDefaultAlignment(Qt::AlignRight | Qt::AlignVCenter);
    m_table->horizontalHeader()->setHighlightSections(false);
    m_table->verticalHeader()->setHighlightSections(false);
    m_table->verticalHeader()->setMinimumSectionSize(0);
    m_table->verticalHeader()->setDefaultSectionSize(fontMetrics().height() + 4);
    connect(&m_runner, &JobRunner::warned, this, &StatisticsTable::tell);
}

QSize StatisticsTable::sizeHint() const
{
    const int column = fontMetrics().horizontalAdvance("1×1000×1000") + 10;
    return {m_table->verticalHeader()->sizeHint().width() + column * std::max(m_table->columnCount(), 1) + 20,
            100};
}

void StatisticsTable::display(const std::vector<ShownTensor> &tensors, const std::string &device)
{
    m_message->hide();
    m_table->setColumnCount(0);
    m_table->setColumnCount(static_cast<int>(tensors.size()));
    const auto known = std::exchange(m_known, {});
    std::vector<std::pair<int, TensorPtr>> unread;
    for (int column = 0; column < std::ssize(tensors); ++column) {
        const TensorPtr &tensor = tensors[column].tensor;
        m_table->setHorizontalHeaderItem(column, new QTableWidgetItem(tensors[column].role));
        QStringList sizes;
        for (const std::int64_t size : tensor->shape())
            sizes << QString::number(size);
        setCell(
            DTypeRow, column,
            displayText(tensor->storedAs().empty() || (!tensor->hasData() && tensor->dtype() != DType::Opaque)
                            ? dtypeName(tensor->dtype())
                            : tensor->storedAs()));
        setCell(ShapeRow, column, sizes.isEmpty() ? tr("scalar") : sizes.join("×"));
        setCell(MinRow, column, holdsNumbers(*tensor) ? "…" : tr("no values"));

        const auto found =
            std::ranges::find(known, tensor, [](const auto &entry) { return entry.first.lock(); });
        if (found != known.end())
            fill(column, m_known.emplace_back(*found).second);
        else if (holdsNumbers(*tensor))
            unread.emplace_back(column, tensor);
    }
    updateGeometry();

    m_runner.start(
        [this, unread, device](const Context &job) {
            for (const auto &entry : unread) {
                try {
                    const Statistics statistics =
                        *statisticsOf({entry.second}, {job.stop, device, job.onDiagnostic}).front();
                    JobRunner::post(job, [this, entry, statistics] {
                        fill(entry.first, m_known.emplace_back(entry.second, statistics).second);
                    });
                } catch (const Error &error) {
                    JobRunner::post(
                        job, [this, column = entry.first] { setCell(MinRow, column, tr("unreadable")); });
                    job.warn("input", error.what());
                }
            }
            return true;
        },
        [this](const Outcome<bool> &outcome) {
            if (!outcome.value)
                tell(outcome.error);
        });
}

void StatisticsTable::setCell(Row row, int column, const QString &text, bool isAlarming)
{
    auto *item = new QTableWidgetItem(text);
    item->setTextAlignment(Qt::AlignRight | Qt::AlignVCenter);
    item->setToolTip(plainToolTip(text));
    if (isAlarming) {
        item->setBackground(nonFiniteColour().darker(140));
        item->setForeground(Qt::white);
    }
    m_table->setItem(row, column, item);
}

void StatisticsTable::fill(int column, const Statistics &statistics)
{
    const auto measure = [&](Row row, double value) {
        setCell(row, column, statistics.finite > 0 ? numberText(value, 5) : "–");
    };
    measure(MinRow, statistics.min);
    measure(MaxRow, statistics.max);
    measure(MeanRow, static_cast<double>(statistics.mean));
    measure(DeviationRow, statistics.deviation());
    const auto count = [&](Row row, qint64 value) {
        setCell(row, column, QString("%L1").arg(value), row != ZerosRow && value > 0);
    };
    count(ZerosRow, statistics.zeros);
    count(NanRow, statistics.nans);
    count(InfRow, statistics.infinities);
}

void StatisticsTable::tell(const QString &message)
{
    m_message->setText(displayText(message.toStdString()));
    m_message->show();
}

} // namespace tensorgraft
