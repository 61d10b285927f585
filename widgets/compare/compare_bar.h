#pragma once

#include "core/diff/difference.h"
#include "widgets/common/progress_meter.h"

#include <QWidget>

class QCheckBox;
class QLabel;
class QLineEdit;
class QPushButton;

namespace tensorgraft {

class Comparison;
class SearchField;

/// Above the comparison: how it stands, the tolerances, and its export.
class CompareBar : public QWidget {
    Q_OBJECT

public:
    explicit CompareBar(Comparison *comparison, QWidget *parent = nullptr);

    Tolerance tolerance() const { return m_tolerance; }
    /// The search and its switch, for the view to place beside the lists that they narrow.
    QWidget *filterBox() const { return m_filterBox; }

signals:
    void filterChanged(bool differencesOnly, const QString &search);
    /// Enter or Down in the search, after filterChanged().
    void searchLeft();
    /// The tolerance changed, or the user wants a stopped comparison to go on.
    void restartRequested();

private:
    QLineEdit *makeToleranceField(const QString &name, double Tolerance::*value);
    void updateState();

    Comparison *m_comparison;
    Tolerance m_tolerance;
    QWidget *m_filterBox;
    SearchField *m_search;
    QCheckBox *m_differencesOnly;
    QLabel *m_verdict;
    QLabel *m_summary;
    ProgressMeter *m_progress;
    QPushButton *m_stopOrResume;
    QPushButton *m_export;
    QLabel *m_trouble;
};

} // namespace tensorgraft
