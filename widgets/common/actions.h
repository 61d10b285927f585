#pragma once

#include <QAction>

#include <functional>

class QToolButton;

namespace tensorgraft {

/// Lets the field with the focus take what is typed in it, as leaving it would. Shortcuts and tool buttons do
/// not.
void finishTyping();

/// `icon` names one of `resources/icons`, or is empty. It finishes the typing before it acts.
QAction *makeAction(QObject *owner, const QString &text, const QKeySequence &shortcut,
                    const std::function<void()> &act, const QString &icon = {});
QAction *makeSeparator(QObject *owner);

/// A flat button that shows the action's icon, or its text too.
QToolButton *buttonFor(QAction *action, bool withText = false);

} // namespace tensorgraft
