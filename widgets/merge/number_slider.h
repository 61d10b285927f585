#pragma once

#include <QWidget>

class QDoubleSpinBox;
class QSlider;

namespace tensorgraft {

/// A slider for a number's usual range, and beside it a field that takes any allowed value.
class NumberSlider : public QWidget {
    Q_OBJECT

public:
    /// A share goes from 0 to 1. Any other number is usually between 0 and 2, and may be negative.
    NumberSlider(const QString &name, bool isShare, QWidget *parent = nullptr);

    double value() const;
    /// Signals nothing.
    void setValue(double value);
    /// Says that the number stands for a curve.
    void setIsMean(bool isMean);
    bool isDragging() const;

signals:
    /// At each step of a drag, and once more when isDragging() no longer holds.
    void moved();

protected:
    bool eventFilter(QObject *watched, QEvent *event) override;

private:
    QSlider *m_slider;
    QDoubleSpinBox *m_field;
};

} // namespace tensorgraft
