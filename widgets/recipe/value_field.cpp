#include "widgets/recipe/value_field.h"

#include "core/recipe/format_recipe.h"

#include <QComboBox>
#include <QHBoxLayout>
#include <QLineEdit>
#include <QWheelEvent>

namespace tensorgraft {
namespace {

QString textOf(const Value &value, bool isText)
{
    return value.isNull()
               ? QString()
               : QString::fromStdString(isText && value.isText() ? value.asText() : formatYaml(value));
}

/// Scrolling through a form must not change the recipe.
class SteadyComboBox : public QComboBox {
protected:
    void wheelEvent(QWheelEvent *event) override { event->ignore(); }
};

} // namespace

ValueField::ValueField(const QString &name, const Value &value, const Value::List &choices, bool isText,
                       const Value &fallback, QWidget *parent)
    : QWidget(parent), m_choices(choices), m_isText(isText)
{
    if (choices.empty()) {
        m_edit = new QLineEdit;
        m_edit->setPlaceholderText(textOf(fallback, isText));
        connect(m_edit, &QLineEdit::textEdited, this, &ValueField::typed);
        connect(m_edit, &QLineEdit::editingFinished, this, [this] {
            if (!m_edit->isModified())
                return;
            m_edit->setModified(false);
            emit committed();
        });
    } else {
        m_combo = new SteadyComboBox;
        m_combo->setSizeAdjustPolicy(QComboBox::AdjustToMinimumContentsLengthWithIcon);
        m_combo->addItem(fallback.isNull() ? QString() : tr("default (%1)").arg(textOf(fallback, true)));
        for (const Value &choice : choices)
            m_combo->addItem(textOf(choice, true));
        connect(m_combo, &QComboBox::activated, this, &ValueField::committed);
    }
    QWidget *field = m_edit ? static_cast<QWidget *>(m_edit) : m_combo;
    field->setAccessibleName(name);
    setFocusProxy(field);
    setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Fixed);
    auto *layout = new QHBoxLayout(this);
    layout->setContentsMargins({});
    layout->addWidget(field);
    setValue(value);
}

ValueField::~ValueField()
{
    // It is about to lose the focus, and the form that would hear of that is gone already.
    focusProxy()->disconnect(this);
}

Value ValueField::value() const
{
    if (m_combo)
        return m_combo->currentIndex() > 0 ? m_choices[m_combo->currentIndex() - 1] : Value();
    if (m_edit->text() == textOf(m_value, m_isText))
        return m_value;
    const std::string text = m_edit->text().trimmed().toStdString();
    return text.empty() ? Value() : m_isText ? Value(text) : parseYamlValue(text);
}

bool ValueField::isReadable() const
{
    try {
        value();
        return true;
    } catch (const Error &) {
        return false;
    }
}

void ValueField::setValue(const Value &value)
{
    if (m_edit && m_edit->isModified())
        return;
    m_value = value;
    if (m_edit) {
        m_edit->setText(textOf(value, m_isText));
        m_edit->setCursorPosition(0);
        return;
    }
    const auto position = std::ranges::find(m_choices, value) - m_choices.begin();
    // Such as a placeholder.
    if (position == std::ssize(m_choices) && !value.isNull()) {
        m_choices.push_back(value);
        m_combo->addItem(textOf(value, true));
    }
    m_combo->setCurrentIndex(value.isNull() ? 0 : static_cast<int>(position) + 1);
}

} // namespace tensorgraft
