#include "widgets/verify/path_button.h"

#include "core/jobs/model_needs.h"
#include "widgets/common/actions.h"
#include "widgets/common/file_dialogs.h"
#include "widgets/common/plain_text.h"

#include <QLineEdit>
#include <QMenu>
#include <QToolButton>

namespace tensorgraft {

QToolButton *pathButtonFor(QLineEdit *field, const QString &name, PathKind kind)
{
    const auto chooser = [field, name, kind](bool folder) {
        return [field, name, kind, folder] {
            chooseCheckpoint(field, name, folder, [field, kind](const QString &path) {
                const bool isCode = kind == PathKind::Model && path.endsWith(".py");
                field->setText(isCode ? path + ':' + displayText(jobs::templateFunction) : path);
            });
        };
    };
    QToolButton *button =
        buttonFor(makeAction(field, QLineEdit::tr("Choose %1…").arg(name), {}, chooser(false), "open"));
    if (kind == PathKind::File)
        return button;
    auto *menu = new QMenu(button);
    menu->addActions({makeAction(menu, QLineEdit::tr("A File…"), {}, chooser(false)),
                      makeAction(menu, QLineEdit::tr("A Folder…"), {}, chooser(true))});
    button->setMenu(menu);
    button->setPopupMode(QToolButton::InstantPopup);
    return button;
}

std::string typedPath(const QString &typed)
{
    return withHomeExpanded(typed.trimmed()).toStdString();
}

} // namespace tensorgraft
