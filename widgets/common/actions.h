#pragma once

#include <QAction>

#include <functional>

class QToolButton;

namespace tensorgraft {

/// `icon` names one of `resources/icons`, or is empty.
QAction *makeAction(QObject *owner, const QString &text, const QKeySequence &shortcut,
                    const std::function<void()> &act, const QString &icon = {});
QAction *makeSeparator(QObject *owner);

/// A flat button that shows the action's icon, or its text too.
QToolButton *buttonFor(QAction *action, bool withText = false);

} // namespace tensorgraft
