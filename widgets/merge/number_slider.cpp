#include "widgets/merge/number_slider.h"

#include <QBoxLayout>
#include <QDoubleSpinBox>
#include <QKeyEvent>
#include <QSlider>
#include <QToolTip>

#include <optional>

namespace tensorgraft {
namespace {

constexpr double stepsPerUnit = 100;
constexpr double largestFactor = 99;
constexpr int mostDecimals = 8;
constexpr int meanDecimals = 4;

/// Numbers as a recipe spells them, whatever the locale, and without trailing zeros. It takes every key, and
/// judges the whole: a plain spin box drops those that it dislikes, and so reads 1e-3 as 13.
class NumberField : public QDoubleSpinBox {
public:
    QString textFromValue(double value) const override { return QString::number(value, 'g', 10); }
    double valueFromText(const QString &text) const override { return numberIn(text).value_or(value()); }
    QValidator::State validate(QString &text, int & /*position*/) const override
    {
        return numberIn(text) ? QValidator::Acceptable : QValidator::Intermediate;
    }
    /// Called for a text that is refused, before the old value comes back.
    void fixup(QString & /*text*/) const override
    {
        QToolTip::showText(
            mapToGlobal(rect().bottomLeft()),
            NumberSlider::tr("Not applied: type a number from %1 to %2, with up to %3 decimals")
                .arg(minimum())
                .arg(maximum())
                .arg(decimals()));
    }

protected:
    void keyPressEvent(QKeyEvent *event) override
    {
        const bool isRefused = !hasAcceptableInput();
        QDoubleSpinBox::keyPressEvent(event);
        // Enter must then not go on to act with the old value.
        if (isRefused && (event->key() == Qt::Key_Return || event->key() == Qt::Key_Enter))
            event->accept();
    }

private:
    std::optional<double> numberIn(QString text) const
    {
        bool isNumber = false;
        const double number = text.remove(prefix()).replace(',', '.').toDouble(&isNumber);
        const bool fits = isNumber && number >= minimum() && number <= maximum() &&
                          QString::number(number, 'f', decimals()).toDouble() == number;
        return fits ? std::optional(number) : std::nullopt;
    }
};

} // namespace

NumberSlider::NumberSlider(const QString &name, bool isShare, QWidget *parent)
    : QWidget(parent), m_slider(new QSlider(Qt::Horizontal)), m_field(new NumberField)
{
    m_slider->setAccessibleName(name + tr(" slider"));
    m_slider->setRange(0, static_cast<int>((isShare ? 1 : 2) * stepsPerUnit));
    m_slider->setSingleStep(5);
    m_slider->setMinimumWidth(50);
    m_field->setAccessibleName(name);
    m_field->setLocale(QLocale::c());
    m_field->setDecimals(mostDecimals);
    m_field->setRange(isShare ? 0 : -largestFactor, isShare ? 1 : largestFactor);
    m_field->setSingleStep(0.05);
    m_field->setKeyboardTracking(false);
    m_field->setFixedWidth(fontMetrics().horizontalAdvance("-00." + QString(mostDecimals, '0')) + 24);
    auto *layout = new QHBoxLayout(this);
    layout->setContentsMargins({});
    layout->addWidget(m_slider, 1);
    layout->addWidget(m_field);
    for (QWidget *part : std::initializer_list<QWidget *>{m_slider, m_field}) {
        part->setFocusPolicy(Qt::StrongFocus);
        part->installEventFilter(this);
    }

    connect(m_slider, &QSlider::valueChanged, m_field,
            [this](int steps) { m_field->setValue(steps / stepsPerUnit); });
    connect(m_slider, &QSlider::sliderReleased, this, &NumberSlider::moved);
    connect(m_field, &QDoubleSpinBox::valueChanged, this, [this](double value) {
        setValue(value);
        emit moved();
    });
}

double NumberSlider::value() const
{
    return m_field->value();
}

void NumberSlider::setValue(double value)
{
    const QSignalBlocker quietSlider(m_slider);
    const QSignalBlocker quietField(m_field);
    m_slider->setValue(qRound(std::clamp(value, -largestFactor, largestFactor) * stepsPerUnit));
    // Setting it again would undo what is being typed.
    if (m_field->value() != value)
        m_field->setValue(value);
}

void NumberSlider::setIsMean(bool isMean)
{
    if (const QString prefix = isMean ? "≈" : ""; m_field->prefix() != prefix) {
        const QSignalBlocker quiet(m_field);
        m_field->setPrefix(prefix);
        m_field->setDecimals(isMean ? meanDecimals : mostDecimals);
    }
    m_field->setToolTip(isMean ? tr("The mean of the curve's points. Changing it moves them all.")
                               : QString());
}

bool NumberSlider::isDragging() const
{
    return m_slider->isSliderDown();
}

bool NumberSlider::eventFilter(QObject *watched, QEvent *event)
{
    // Scrolling the panel past it must not change the model.
    const bool isPassing = event->type() == QEvent::Wheel && !static_cast<QWidget *>(watched)->hasFocus();
    if (isPassing)
        event->ignore();
    return isPassing;
}

} // namespace tensorgraft
