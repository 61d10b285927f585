#pragma once

#include "widgets/common/message_bar.h"

namespace tensorgraft {

class ProgressMeter;
class Prover;

/// Says above the trees how the proof stands, and offers the next step. Hidden while there is none.
class ProofBar : public QWidget {
public:
    struct Steps {
        std::function<void()> showDivergence;
        std::function<void()> convert;
    };

    ProofBar(Prover &prover, Steps steps);

private:
    void refresh();
    Message failure() const;
    Message verdict() const;
    Message outdated() const;

    Prover &m_prover;
    Steps m_steps;
    MessageBar *m_message;
    ProgressMeter *m_progress;
    QString m_shown;
};

} // namespace tensorgraft
