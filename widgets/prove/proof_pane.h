#pragma once

#include "widgets/map/link_evidence.h"

#include <QWidget>

class QLabel;

namespace tensorgraft {

class ErrorPlot;
class Prover;

/// The plot of the error, and the number of links with each verdict. Hidden while there is no proof.
class ProofPane : public QWidget {
public:
    explicit ProofPane(Prover &prover);

    ErrorPlot &plot() const { return *m_plot; }

private:
    void refresh();

    Prover &m_prover;
    ErrorPlot *m_plot;
    /// A badge and a text for each verdict.
    std::array<std::pair<QWidget *, QLabel *>, verdictCount> m_counts{};
};

} // namespace tensorgraft
