#pragma once

#include <QIcon>
#include <QPalette>

#include <functional>

namespace tensorgraft {

enum class Theme { System, Light, Dark };

/// For the whole application.
void applyTheme(Theme theme);
/// Applies it and remembers it.
void chooseTheme(Theme theme);
Theme chosenTheme();
bool isDark(const QPalette &palette);

/// Colours that stay apart for colour-blind eyes, and are legible as text in the current theme.
enum class Hue { Grey, Green, Blue, Purple, Amber, Orange, Red };
QColor colorOf(Hue hue);
QColor withAlpha(QColor color, int alpha);

/// An icon that is painted each time, so that it follows the theme and the screen's resolution.
QIcon paintedIcon(std::function<void(QPainter &, const QRect &)> paint);
/// `resources/icons/<name>.svg`, in the colour of text.
QIcon themedIcon(const QString &name);

} // namespace tensorgraft
