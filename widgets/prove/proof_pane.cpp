#include "widgets/prove/proof_pane.h"

#include "widgets/common/plain_text.h"
#include "widgets/prove/error_plot.h"

#include <QBoxLayout>
#include <QLabel>
#include <QPainter>

namespace tensorgraft {
namespace {

class Badge : public QWidget {
public:
    explicit Badge(Verdict verdict) : m_verdict(verdict) { setFixedSize(16, 16); }

protected:
    void paintEvent(QPaintEvent * /*event*/) override
    {
        QPainter painter(this);
        badgeOf(m_verdict).paint(&painter, rect());
    }

private:
    Verdict m_verdict;
};

} // namespace

ProofPane::ProofPane(Prover &prover) : m_prover(prover), m_plot(new ErrorPlot)
{
    auto *legend = new QHBoxLayout;
    legend->setSpacing(3);
    for (std::size_t i = 0; i < verdictCount; ++i) {
        const auto verdict = static_cast<Verdict>(i);
        QLabel *count = plainLabel();
        count->setAccessibleName(tr("Links: %1").arg(nameOf(verdict)));
        count->setContentsMargins(0, 0, 6, 0);
        m_counts[i] = {new Badge(verdict), count};
        legend->addWidget(m_counts[i].first);
        legend->addWidget(count);
    }
    legend->addStretch();
    auto *layout = new QVBoxLayout(this);
    layout->setContentsMargins(8, 6, 2, 4);
    layout->setSpacing(4);
    layout->addWidget(boldLabel(tr("Relative error of each layer")));
    layout->addWidget(m_plot, 1);
    layout->addLayout(legend);
    connect(&prover, &Prover::changed, this, &ProofPane::refresh);
    hide();
}

void ProofPane::refresh()
{
    const LinkEvidencePtr &evidence = m_prover.evidence();
    for (std::size_t i = 0; i < verdictCount; ++i) {
        const int total = evidence ? evidence->totals[i] : 0;
        const auto &[badge, count] = m_counts[i];
        count->setText(QString::number(total) + ' ' + nameOf(static_cast<Verdict>(i)));
        count->setVisible(total > 0);
        badge->setVisible(total > 0);
    }
    m_plot->display(m_prover.review(), m_prover.isCurrent());
    setVisible(m_prover.review() || m_prover.state() == Prover::State::Searching);
}

} // namespace tensorgraft
