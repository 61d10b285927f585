#pragma once

#include "core/edit/part_order.h"

#include <QDialog>

class QListWidget;

namespace tensorgraft {

/// Puts the parts of a join or a split in order, by dragging or with buttons. It deletes itself.
class OrderDialog : public QDialog {
public:
    /// `chosen` is called if the user confirms.
    OrderDialog(const std::vector<std::string> &parts, const std::function<void(const Permutation &)> &chosen,
                QWidget *parent);

private:
    void moveCurrent(int offset);

    QListWidget *m_list;
};

} // namespace tensorgraft
