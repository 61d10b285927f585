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

/// "1 tensor", "1,024 tensors".
QString countOf(qint64 count, const QString &noun);

/// A label that never reads its text as markup.
QLabel *plainLabel(const QString &text = {}, QWidget *parent = nullptr);
QLabel *boldLabel(const QString &text = {});
QLabel *faintLabel(const QString &text = {});
/// Fills a view that has nothing to show yet.
QLabel *hintLabel(const QString &text);

} // namespace tensorgraft
