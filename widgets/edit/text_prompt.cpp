#include "widgets/edit/text_prompt.h"

#include <QInputDialog>
#include <QLabel>
#include <QLineEdit>
#include <QPlainTextEdit>

namespace tensorgraft {

void askForText(QWidget *parent, const QString &title, const QString &label, const QString &initial,
                const std::function<void(const std::string &)> &answered)
{
    auto *dialog = new QInputDialog(parent);
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    dialog->setWindowTitle(title);
    dialog->setLabelText(label);
    dialog->setOption(QInputDialog::UsePlainTextEditForTextInput, initial.contains('\n'));
    dialog->setTextValue(initial);
    dialog->resize(520, dialog->sizeHint().height());
    for (QLabel *shown : dialog->findChildren<QLabel *>()) {
        shown->setTextFormat(Qt::PlainText);
        shown->setBuddy(nullptr);
    }
    for (QLineEdit *field : dialog->findChildren<QLineEdit *>()) {
        field->setAccessibleName(title);
        field->setMaxLength(std::numeric_limits<int>::max());
        field->setText(initial);
    }
    for (QPlainTextEdit *field : dialog->findChildren<QPlainTextEdit *>())
        field->setAccessibleName(title);
    QObject::connect(dialog, &QInputDialog::textValueSelected, parent,
                     [answered](const QString &text) { answered(text.toStdString()); });
    dialog->open();
}

} // namespace tensorgraft
