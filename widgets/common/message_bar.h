#pragma once

#include <QIcon>
#include <QMap>
#include <QWidget>

#include <functional>

class QHBoxLayout;
class QLabel;

namespace tensorgraft {

struct Message {
    enum class Tone { Plain, Good, Warning, Error };
    struct Choice {
        QString label;
        std::function<void()> act;
    };

    Tone tone = Tone::Plain;
    /// Plain text.
    QString text;
    std::vector<Choice> choices;
};

/// A message in place, with a button for each thing that can be done about it. Hidden while it has none.
class MessageBar : public QWidget {
public:
    explicit MessageBar(const QString &accessibleName, QWidget *parent = nullptr);

    /// Stays visible and at least this high, so that little around it moves.
    void reserveLines(int lines);
    void setMessage(const Message &message);

protected:
    void paintEvent(QPaintEvent *event) override;

private:
    QLabel *m_label;
    QHBoxLayout *m_buttons;
    Message::Tone m_tone = Message::Tone::Plain;
    bool m_reserved = false;
};

/// The messages at the top of the window, one for each topic. Any choice dismisses its message.
class Notices : public QWidget {
public:
    explicit Notices(QWidget *parent = nullptr);

    void post(const QString &topic, Message message, bool closable = true);
    void dismiss(const QString &topic);

private:
    QMap<QString, MessageBar *> m_bars;
};

/// Core's messages start in lower case and have no full stop; a key at the start keeps its case.
QString asSentence(const QString &lead, const QString &cause);

} // namespace tensorgraft
