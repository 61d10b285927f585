#pragma once

#include <QLabel>

namespace tensorgraft {

/// One line of plain text that takes the width it is given, and shows the whole as its tool tip.
class ElidedLabel : public QLabel {
public:
    enum class Look { Plain, Title, Quiet };

    explicit ElidedLabel(Look look, QWidget *parent = nullptr);

protected:
    bool event(QEvent *event) override;
    void paintEvent(QPaintEvent *event) override;

private:
    Look m_look;
};

} // namespace tensorgraft
