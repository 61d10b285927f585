#pragma once

#include <QString>
#include <string_view>

class QLabel;
class QWidget;

namespace tensorgraft {

/// A key, a path or a message, with what could hide or reorder text escaped.
QString displayText(std::string_view text);

/// Tool tips guess whether they are markup; this one shows `text` as it is.
QString plainToolTip(const QString &text);

/// For menus and buttons, where `&` would otherwise mark a shortcut.
QString withoutMnemonics(QString text);

/// A label that never reads its text as markup.
QLabel *plainLabel(const QString &text = {}, QWidget *parent = nullptr);

} // namespace tensorgraft
