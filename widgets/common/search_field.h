#pragma once

#include <QLineEdit>
#include <QTimer>

namespace tensorgraft {

/// Searches as the user types, and leads on to what was found.
class SearchField : public QLineEdit {
    Q_OBJECT

public:
    explicit SearchField(QWidget *parent = nullptr);

signals:
    /// In a pause of the typing.
    void changed();
    /// By Enter or Down. All that was typed has been told by then.
    void left();

protected:
    void keyPressEvent(QKeyEvent *event) override;

private:
    QTimer m_typingPause;
};

} // namespace tensorgraft
