#pragma once

#include <QWidget>

namespace tensorgraft {

class KeyView;

/// Draws the links of the rows that are on screen, between the two trees.
class LinkGutter : public QWidget {
public:
    LinkGutter(KeyView &source, KeyView &target, QWidget *parent = nullptr);

protected:
    void paintEvent(QPaintEvent *event) override;

private:
    KeyView &m_source;
    KeyView &m_target;
};

} // namespace tensorgraft
