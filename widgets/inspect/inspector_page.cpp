#include "widgets/inspect/inspector_page.h"

#include "widgets/common/plain_text.h"

#include <QHBoxLayout>
#include <QLabel>
#include <QSpinBox>

namespace tensorgraft {

InspectorPage::InspectorPage() : m_controls(new QWidget(this)), m_controlsLayout(new QHBoxLayout(m_controls))
{
    m_controlsLayout->setContentsMargins({});
}

void InspectorPage::display(ShownTensors shown)
{
    m_shown = std::move(shown);
    refresh();
}

void InspectorPage::setContent(QWidget *content)
{
    auto *layout = new QHBoxLayout(this);
    layout->setContentsMargins({});
    layout->addWidget(content);
}

void InspectorPage::addControl(const QString &label, QWidget *control)
{
    if (!label.isEmpty()) {
        QLabel *text = plainLabel(label);
        text->setBuddy(control);
        control->setAccessibleName(label);
        m_controlsLayout->addWidget(text);
    }
    m_controlsLayout->addWidget(control);
}

QSpinBox *InspectorPage::addSpinBox(const QString &label, const QString &minusOneText)
{
    auto *box = new QSpinBox;
    box->setKeyboardTracking(false);
    if (!minusOneText.isEmpty()) {
        box->setMinimum(-1);
        box->setValue(-1);
        box->setSpecialValueText(minusOneText);
    }
    addControl(label, box);
    connect(box, &QSpinBox::valueChanged, this, [this] { refresh(); });
    return box;
}

void InspectorPage::setControlVisible(QWidget *control, bool visible)
{
    control->setVisible(visible);
    for (QLabel *label : m_controls->findChildren<QLabel *>()) {
        if (label->buddy() == control)
            label->setVisible(visible);
    }
}

} // namespace tensorgraft
