#pragma once

#include "core/diff/mend.h"
#include "core/plan/plan.h"

#include <QWidget>

namespace tensorgraft {

/// Compares what a recipe makes of A with B. Reads only on workers, and only once it is shown.
class CompareView : public QWidget {
    Q_OBJECT

public:
    explicit CompareView(QWidget *parent = nullptr);

    /// The request's target is B; without one the view says what it needs. Cheap, and keeps the selected
    /// key, so call it on every change. `device` is where LibTorch computes.
    void compare(const PlanRequest &request, const std::string &device = "auto");

signals:
    /// One gesture, so one undo step: for the selected tensor, or for all that have the same explanation.
    void mendRequested(const tensorgraft::Mends &mends);

private:
    PlanRequest m_request;
    std::string m_device;
};

} // namespace tensorgraft
