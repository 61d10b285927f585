#include "widgets/common/actions.h"

#include "widgets/common/theme.h"

#include <QApplication>
#include <QPointer>
#include <QToolButton>

namespace tensorgraft {

void finishTyping()
{
    const QPointer<QWidget> field = QApplication::focusWidget();
    if (!field || !field->testAttribute(Qt::WA_InputMethodEnabled))
        return;
    field->clearFocus();
    if (field && field->isVisible())
        field->setFocus();
}

QAction *makeAction(QObject *owner, const QString &text, const QKeySequence &shortcut,
                    const std::function<void()> &act, const QString &icon)
{
    auto *action = new QAction(text, owner);
    action->setShortcut(shortcut);
    if (!shortcut.isEmpty())
        action->setToolTip(action->toolTip() + " (" + shortcut.toString(QKeySequence::NativeText) + ')');
    if (!icon.isEmpty())
        action->setIcon(themedIcon(icon));
    QObject::connect(action, &QAction::triggered, owner, [act] {
        finishTyping();
        act();
    });
    return action;
}

QAction *makeSeparator(QObject *owner)
{
    auto *action = new QAction(owner);
    action->setSeparator(true);
    return action;
}

QToolButton *buttonFor(QAction *action, bool withText)
{
    auto *button = new QToolButton;
    button->setDefaultAction(action);
    button->setAutoRaise(true);
    button->setToolButtonStyle(withText ? Qt::ToolButtonTextBesideIcon : Qt::ToolButtonIconOnly);
    return button;
}

} // namespace tensorgraft
