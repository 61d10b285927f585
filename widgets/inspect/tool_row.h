#pragma once

#include <QWidget>

class QGridLayout;

namespace tensorgraft {

/// Tabs, controls and buttons in one line. Controls that do not fit there get a line of their own.
class ToolRow : public QWidget {
public:
    ToolRow(QWidget *tabs, QWidget *controls, QWidget *buttons);

protected:
    bool event(QEvent *event) override;

private:
    QWidget *m_tabs;
    QWidget *m_controls;
    QWidget *m_buttons;
    QGridLayout *m_grid;
    bool m_isWrapped = false;
};

} // namespace tensorgraft
