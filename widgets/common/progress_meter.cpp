#include "widgets/common/progress_meter.h"

namespace tensorgraft {

ProgressMeter::ProgressMeter(const QString &accessibleName)
{
    setAccessibleName(accessibleName);
    setRange(0, 1000);
}

void ProgressMeter::makeThin()
{
    setTextVisible(false);
    setFixedHeight(6);
}

void ProgressMeter::setProgress(qint64 done, qint64 total)
{
    const double share = total > 0 ? static_cast<double>(done) / static_cast<double>(total) : 0;
    setValue(static_cast<int>(maximum() * share));
}

} // namespace tensorgraft
