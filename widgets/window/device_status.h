#pragma once

#include "widgets/jobs/job_runner.h"
#include "widgets/plots/elided_label.h"

#include <QTimer>

namespace tensorgraft {

/// For the status bar: LibTorch's version, the device, and why that is not a GPU. It asks `tensorgraft
/// doctor`, so that a window that never computes holds neither LibTorch nor a GPU's memory.
class DeviceStatus : public ElidedLabel {
public:
    explicit DeviceStatus(QWidget *parent = nullptr);

    void setDevice(const QString &device);

private:
    QString m_device;
    QTimer m_askSoon;
    JobRunner m_runner;
};

} // namespace tensorgraft
