#pragma once

#include <QString>

#include <functional>

class QWidget;

namespace tensorgraft {

/// Asks for one line of text, or for several if `initial` has them, and returns at once. `label` is plain
/// text.
void askForText(QWidget *parent, const QString &title, const QString &label, const QString &initial,
                const std::function<void(const std::string &)> &answered);

} // namespace tensorgraft
