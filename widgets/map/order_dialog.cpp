#include "widgets/map/order_dialog.h"

#include "widgets/common/actions.h"
#include "widgets/common/plain_text.h"

#include <QDialogButtonBox>
#include <QGridLayout>
#include <QLabel>
#include <QListWidget>
#include <QPushButton>
#include <QToolButton>

namespace tensorgraft {

OrderDialog::OrderDialog(const std::vector<std::string> &parts,
                         const std::function<void(const Permutation &)> &chosen, QWidget *parent)
    : QDialog(parent), m_list(new QListWidget)
{
    setAttribute(Qt::WA_DeleteOnClose);
    setWindowTitle(tr("Order of Parts"));
    resize(380, 240);
    m_list->setAccessibleName(tr("Parts"));
    m_list->setDragDropMode(QAbstractItemView::InternalMove);
    m_list->setSpacing(1);
    for (const std::string &name : namesOfParts(parts)) {
        auto *item = new QListWidgetItem(displayText(name), m_list);
        item->setData(Qt::UserRole, m_list->count() - 1);
    }
    m_list->setCurrentRow(0);
    auto *buttons = new QDialogButtonBox(QDialogButtonBox::Ok | QDialogButtonBox::Cancel);
    buttons->button(QDialogButtonBox::Ok)->setText(tr("Use This Order"));

    auto *layout = new QGridLayout(this);
    layout->addWidget(faintLabel(tr("The first part is at the top. Drag a part to move it.")), 0, 0, 1, 2);
    layout->addWidget(m_list, 1, 0, 3, 1);
    int row = 1;
    for (QAction *action :
         {makeAction(
              this, tr("Earlier"), Qt::ALT | Qt::Key_Up, [this] { moveCurrent(-1); }, "up"),
          makeAction(this, tr("Later"), Qt::ALT | Qt::Key_Down, [this] { moveCurrent(1); }, "down")}) {
        addAction(action);
        layout->addWidget(buttonFor(action, true), row++, 1);
    }
    layout->setRowStretch(row, 1);
    layout->addWidget(buttons, row + 1, 0, 1, 2);

    connect(buttons, &QDialogButtonBox::accepted, this, &QDialog::accept);
    connect(buttons, &QDialogButtonBox::rejected, this, &QDialog::reject);
    connect(this, &QDialog::accepted, this, [this, chosen] {
        Permutation order;
        for (int place = 0; place < m_list->count(); ++place)
            order.push_back(m_list->item(place)->data(Qt::UserRole).toUInt());
        chosen(order);
    });
}

void OrderDialog::moveCurrent(int offset)
{
    const int from = m_list->currentRow();
    const int to = from + offset;
    if (from < 0 || to < 0 || to >= m_list->count())
        return;
    m_list->insertItem(to, m_list->takeItem(from));
    m_list->setCurrentRow(to);
}

} // namespace tensorgraft
