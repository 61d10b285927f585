#include "widgets/verify/outputs_panel.h"

#include "core/stats/chunk_reader.h"
#include "core/tensor/cast.h"
#include "widgets/common/plain_text.h"
#include "widgets/common/theme.h"
#include "widgets/plots/surface.h"
#include "widgets/verify/line_plot.h"

#include <QBoxLayout>
#include <QHeaderView>
#include <QLabel>
#include <QSpinBox>
#include <QStandardItemModel>
#include <QTreeView>

namespace tensorgraft {
namespace {

using Curves = QList<LinePlot::Curve>;

constexpr std::int64_t mostPlotted = 100'000;
constexpr int mostRowsInSight = 5;

const Tensor &eitherOf(const OutputPair &pair)
{
    return pair.teacher.tensor ? *pair.teacher.tensor : *pair.student.tensor;
}

QStringList rowOf(const OutputPair &pair)
{
    const QString verdicts[] = {OutputsPanel::tr("✓ agrees"),      OutputsPanel::tr("✗ differs"),
                                OutputsPanel::tr("✗ not finite"),  OutputsPanel::tr("✗ empty"),
                                OutputsPanel::tr("✗ other shape"), OutputsPanel::tr("teacher only"),
                                OutputsPanel::tr("student only")};
    std::string shape = formatShape(eitherOf(pair).shape());
    if (pair.status == OutputPair::Status::OtherShape)
        shape += " ≠ " + formatShape(pair.student.tensor->shape());
    return {displayText(pair.name()),
            verdicts[static_cast<int>(pair.status)],
            displayText(shape),
            pair.difference ? numberText(pair.difference->maxAbs(), 3) : QString(),
            pair.difference ? QString::number(pair.difference->cosine(), 'f', 6) : QString(),
            pair.top1 ? QString::number(100 * *pair.top1, 'f', 1) + '%' : QString()};
}

LinePlot::Curve curveOf(const QString &name, const TensorPtr &output, std::int64_t sample,
                        const Context &context)
{
    LinePlot::Curve curve{name};
    if (!output || !holdsNumbers(*output) || sample >= samplesIn(*output))
        return curve;
    const std::int64_t each = output->count() / samplesIn(*output);
    for (const double value : readDoubles(*output, sample * each, std::min(each, mostPlotted), context))
        curve.points.append({static_cast<double>(curve.points.size()), value});
    return curve;
}

} // namespace

OutputsPanel::OutputsPanel(QWidget *parent)
    : QWidget(parent), m_table(new QTreeView), m_rows(new QStandardItemModel(m_table)),
      m_sample(new QSpinBox), m_caption(faintLabel()),
      m_values(new LinePlot(tr("Output"), tr("Element"), LinePlot::Scale::Linear)),
      m_errors(new LinePlot(tr("Difference"), tr("Element"), LinePlot::Scale::Linear))
{
    m_table->setAccessibleName(tr("Outputs"));
    m_table->setModel(m_rows);
    m_table->setEditTriggers(QAbstractItemView::NoEditTriggers);
    m_rows->setHorizontalHeaderLabels(
        {tr("Output"), tr("Verdict"), tr("Shape"), tr("Largest error"), tr("Cosine"), tr("Top-1")});
    m_table->setRootIsDecorated(false);
    m_table->setUniformRowHeights(true);
    m_table->header()->setSectionResizeMode(QHeaderView::Stretch);
    m_sample->setAccessibleName(tr("Sample"));
    m_caption->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);

    auto *row = new QHBoxLayout;
    row->addWidget(plainLabel(tr("Sample")));
    row->addWidget(m_sample);
    row->addWidget(m_caption, 1);
    auto *layout = new QVBoxLayout(this);
    layout->setContentsMargins({});
    layout->addWidget(m_table);
    layout->addLayout(row);
    layout->addWidget(m_values, 3);
    layout->addWidget(m_errors, 2);
    connect(m_table->selectionModel(), &QItemSelectionModel::currentRowChanged, this,
            &OutputsPanel::selectOutput);
    connect(m_sample, &QSpinBox::valueChanged, this, &OutputsPanel::plotSample);
    display({});
}

void OutputsPanel::display(Agreement agreement, const QString &samples)
{
    m_table->setCurrentIndex({});
    m_rows->setRowCount(0);
    m_agreement = std::move(agreement);
    m_samples = samples;
    const std::vector<OutputPair> &outputs = m_agreement.outputs;
    const auto differs = [](const OutputPair &pair) {
        return pair.isPaired() && pair.status != OutputPair::Status::Agree;
    };
    for (const OutputPair &pair : outputs) {
        QList<QStandardItem *> cells;
        for (const QString &text : rowOf(pair))
            cells << new QStandardItem(text);
        if (pair.isPaired())
            cells[1]->setForeground(colorOf(differs(pair) ? Hue::Red : Hue::Green));
        m_rows->appendRow(cells);
    }
    const int rowHeight = std::max(m_table->sizeHintForRow(0), fontMetrics().lineSpacing());
    m_table->setFixedHeight(m_table->header()->sizeHint().height() + 6 +
                            rowHeight * std::clamp(m_rows->rowCount(), 1, mostRowsInSight));
    const auto first = std::ranges::find_if(outputs, differs);
    m_table->setCurrentIndex(
        m_rows->index(first == outputs.end() ? 0 : static_cast<int>(first - outputs.begin()), 0));
    selectOutput();
}

const OutputPair *OutputsPanel::selectedPair() const
{
    const int row = m_table->currentIndex().row();
    return row < 0 ? nullptr : &m_agreement.outputs[row];
}

void OutputsPanel::selectOutput()
{
    const OutputPair *pair = selectedPair();
    const std::int64_t samples = pair ? samplesIn(eitherOf(*pair)) : 0;
    m_sample->setEnabled(samples > 1);
    m_sample->setMaximum(static_cast<int>(std::clamp<std::int64_t>(samples - 1, 0, INT_MAX)));
    m_sample->setValue(pair ? static_cast<int>(pair->worstSample) : 0);
    QStringList remarks;
    if (pair && pair->difference && samples > 1)
        remarks << tr("of %1%2; the largest error is in sample %3")
                       .arg(QString::number(samples), m_samples, QString::number(pair->worstSample));
    if (samples > 0 && eitherOf(*pair).count() / samples > mostPlotted)
        remarks << tr("its first %1 are drawn").arg(countOf(mostPlotted, "element"));
    m_caption->setText(remarks.join("; "));
    plotSample();
}

void OutputsPanel::plotSample()
{
    const OutputPair *pair = selectedPair();
    if (!pair) {
        m_reader.cancel();
        m_values->setMessage(tr("The teacher's and the student's outputs are drawn here"));
        m_errors->setMessage(tr("Their difference is drawn here"));
        return;
    }
    m_reader.start(
        [pair = *pair, sample = m_sample->value()](const Context &context) {
            const bool subtracts = pair.difference || pair.status == OutputPair::Status::NotFinite;
            return Curves{curveOf(tr("Teacher"), pair.teacher.tensor, sample, context),
                          curveOf(tr("Student"), pair.student.tensor, sample, context),
                          curveOf({},
                                  subtracts ? subtracted(pair.student.tensor, pair.teacher.tensor) : nullptr,
                                  sample, context)};
        },
        [this](const Outcome<Curves> &outcome) {
            if (!outcome.value) {
                m_values->setMessage(displayText(outcome.error.toStdString()));
                m_errors->setMessage(tr("There is nothing to subtract"));
                return;
            }
            const Curves &curves = *outcome.value;
            const auto last = static_cast<double>(
                std::max({curves[0].points.size(), curves[1].points.size(), qsizetype{1}}) - 1);
            m_values->display(curves.first(2), last);
            if (curves[2].points.isEmpty())
                m_errors->setMessage(tr("There is nothing to subtract"));
            else
                m_errors->display(curves.last(1), last);
        });
}

} // namespace tensorgraft
