#pragma once

#include <QProgressBar>

namespace tensorgraft {

/// A progress bar for counts beyond the range of an int.
class ProgressMeter : public QProgressBar {
public:
    explicit ProgressMeter(const QString &accessibleName);

    /// A line without text, to run across a view.
    void makeThin();
    void setProgress(qint64 done, qint64 total);
};

} // namespace tensorgraft
