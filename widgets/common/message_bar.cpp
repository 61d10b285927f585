#include "widgets/common/message_bar.h"

#include "widgets/common/plain_text.h"
#include "widgets/common/theme.h"

#include <QBoxLayout>
#include <QLabel>
#include <QPainter>
#include <QPushButton>

namespace tensorgraft {

MessageBar::MessageBar(const QString &accessibleName, QWidget *parent)
    : QWidget(parent), m_label(plainLabel()), m_buttons(new QHBoxLayout)
{
    m_label->setAccessibleName(accessibleName);
    m_label->setWordWrap(true);
    m_label->setTextInteractionFlags(Qt::TextSelectableByMouse);
    // A long key must not widen the window.
    m_label->setMinimumWidth(60);
    auto *layout = new QHBoxLayout(this);
    layout->setContentsMargins(12, 3, 6, 3);
    layout->addWidget(m_label, 1);
    layout->addLayout(m_buttons);
    hide();
}

void MessageBar::reserveLines(int lines)
{
    m_reserved = true;
    setMinimumHeight(lines * fontMetrics().lineSpacing() + 10);
    setMaximumHeight(minimumHeight() + 2 * fontMetrics().lineSpacing());
    setVisible(true);
}

void MessageBar::setMessage(const Message &message)
{
    m_tone = message.tone;
    m_label->setText(message.text);
    m_label->setToolTip(m_reserved ? plainToolTip(message.text) : QString());
    while (const QLayoutItem *item = m_buttons->takeAt(0)) {
        item->widget()->hide();
        item->widget()->deleteLater();
        delete item;
    }
    for (const Message::Choice &choice : message.choices) {
        auto *button = new QPushButton(withoutMnemonics(choice.label));
        connect(button, &QPushButton::clicked, this, choice.act);
        m_buttons->addWidget(button);
    }
    setVisible(m_reserved || !message.text.isEmpty());
    update();
}

void MessageBar::paintEvent(QPaintEvent * /*event*/)
{
    using enum Message::Tone;
    QPainter painter(this);
    painter.fillRect(0, height() - 1, width(), 1, palette().mid());
    if (m_tone == Plain)
        return;
    const QColor color = colorOf(m_tone == Good ? Hue::Green : m_tone == Warning ? Hue::Amber : Hue::Red);
    painter.fillRect(rect(), withAlpha(color, 28));
    painter.fillRect(0, 0, 3, height(), color);
}

Notices::Notices(QWidget *parent) : QWidget(parent)
{
    auto *layout = new QVBoxLayout(this);
    layout->setContentsMargins({});
    layout->setSpacing(0);
}

void Notices::post(const QString &topic, Message message, bool closable)
{
    MessageBar *&bar = m_bars[topic];
    if (!bar) {
        bar = new MessageBar(topic, this);
        layout()->addWidget(bar);
    }
    if (closable)
        message.choices.push_back({tr("Close"), [] {}});
    for (Message::Choice &choice : message.choices) {
        choice.act = [this, topic, act = choice.act] {
            dismiss(topic);
            act();
        };
    }
    bar->setMessage(message);
}

void Notices::dismiss(const QString &topic)
{
    if (MessageBar *bar = m_bars.value(topic))
        bar->setMessage({});
}

QString asSentence(const QString &lead, const QString &cause)
{
    return lead + ": " + displayText(cause.toStdString()) + (cause.endsWith('.') ? "" : ".");
}

} // namespace tensorgraft
