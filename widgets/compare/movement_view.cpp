#include "widgets/compare/movement_view.h"

#include "core/diff/difference.h"
#include "core/diff/spectrum.h"
#include "core/stats/chunk_reader.h"
#include "core/stats/line_norms.h"
#include "core/stats/plane.h"
#include "widgets/common/plain_text.h"
#include "widgets/plots/elided_label.h"
#include "widgets/plots/histogram_view.h"
#include "widgets/plots/series_plot.h"

#include <QBoxLayout>

namespace tensorgraft {
namespace {

void showNorms(SeriesPlot &plot, QLabel &note, const std::vector<double> &norms)
{
    if (norms.empty()) {
        plot.setMessage(QObject::tr("There are too many to draw"));
        return;
    }
    plot.display(norms);
    note.setText(QObject::tr("%L1 of %L2 changed")
                     .arg(std::ssize(norms) - std::ranges::count(norms, 0.0))
                     .arg(norms.size()));
}

} // namespace

QWidget *titledPlot(const QString &title, QWidget *plot, QLabel *note)
{
    auto *frame = new QWidget;
    auto *layout = new QVBoxLayout(frame);
    layout->setContentsMargins({});
    layout->setSpacing(2);
    auto *label = new ElidedLabel(ElidedLabel::Look::Title);
    label->setText(title);
    layout->addWidget(label);
    layout->addWidget(plot, 1);
    layout->addWidget(note ? note : new ElidedLabel(ElidedLabel::Look::Quiet));
    return frame;
}

MovementView::MovementView(QWidget *parent)
    : QWidget(parent), m_histogram(new HistogramView),
      m_rows(new SeriesPlot(tr("Norm by row"), tr("Row"), SeriesPlot::Look::Bars)),
      m_columns(new SeriesPlot(tr("Norm by column"), tr("Column"), SeriesPlot::Look::Bars)),
      m_spectrum(new SeriesPlot(tr("Spectrum"), tr("Singular value"), SeriesPlot::Look::Spectrum)),
      m_rowsNote(new ElidedLabel(ElidedLabel::Look::Quiet)),
      m_columnsNote(new ElidedLabel(ElidedLabel::Look::Quiet)),
      m_spectrumNote(new ElidedLabel(ElidedLabel::Look::Quiet))
{
    // Where few elements changed, the zeros would leave nothing else to see.
    m_histogram->logarithmic()->setChecked(true);
    auto *layout = new QHBoxLayout(this);
    layout->setContentsMargins({});
    layout->addWidget(titledPlot(tr("Histogram of A − B"), m_histogram), 1);
    layout->addWidget(titledPlot(tr("Norm by row"), m_rows, m_rowsNote), 1);
    layout->addWidget(titledPlot(tr("Norm by column"), m_columns, m_columnsNote), 1);
    layout->addWidget(titledPlot(tr("Spectrum"), m_spectrum, m_spectrumNote), 1);
}

void MovementView::display(const TensorPtr &a, const TensorPtr &b, const std::string &device)
{
    const QString obstacle = !a || !b                   ? tr("There is nothing to subtract")
                             : a->shape() != b->shape() ? tr("The shapes differ")
                             : !holdsNumbers(*a) || !holdsNumbers(*b) || a->count() == 0
                                 ? tr("There are no values")
                                 : QString();
    for (SeriesPlot *plot : {m_rows, m_columns, m_spectrum})
        plot->setMessage(obstacle.isEmpty() ? tr("Reading…") : obstacle);
    for (QLabel *note : {m_rowsNote, m_columnsNote, m_spectrumNote})
        note->clear();
    if (!obstacle.isEmpty()) {
        m_histogram->display({}, device);
        m_normsRunner.cancel();
        m_spectrumRunner.cancel();
        return;
    }
    const TensorPtr matrix = asMatrix(subtracted(a, b));
    m_histogram->display({{"A − B", matrix}}, device);
    readNorms(matrix, device);
    readSpectrum(matrix, device);
}

void MovementView::markRank(std::int64_t rank)
{
    if (const std::vector<double> values = m_spectrum->values();
        std::exchange(m_rank, rank) != rank && !values.empty())
        m_spectrum->display(values, rank);
}

void MovementView::readNorms(const TensorPtr &matrix, const std::string &device)
{
    m_normsRunner.start(
        [matrix, device](const Context &job) { return lineNormsOf(*matrix, {job.stop, device}); },
        [this](const Outcome<LineNorms> &outcome) {
            if (outcome.value) {
                showNorms(*m_rows, *m_rowsNote, outcome.value->rows);
                showNorms(*m_columns, *m_columnsNote, outcome.value->columns);
                return;
            }
            for (SeriesPlot *plot : {m_rows, m_columns})
                plot->setMessage(displayText(outcome.error.toStdString()));
        });
}

void MovementView::readSpectrum(const TensorPtr &matrix, const std::string &device)
{
    const std::int64_t all = std::min(matrix->shape()[0], matrix->shape()[1]);
    if (all < 2) {
        m_spectrumRunner.cancel();
        m_spectrum->setMessage(tr("Only a matrix has one"));
        return;
    }
    m_spectrumRunner.start(
        [matrix, device](const Context &job) { return singularValuesOf(matrix, {job.stop, device}); },
        [this, all](const Outcome<std::vector<double>> &outcome) {
            if (!outcome.value || outcome.value->front() == 0) {
                m_spectrum->setMessage(outcome.value ? tr("Nothing changed")
                                                     : displayText(outcome.error.toStdString()));
                return;
            }
            m_spectrum->display(*outcome.value, m_rank);
            m_spectrumNote->setText(
                std::ssize(*outcome.value) == all
                    ? countOf(all, "singular value")
                    : tr("The largest %1 of %L2, estimated").arg(outcome.value->size()).arg(all));
        });
}

} // namespace tensorgraft
