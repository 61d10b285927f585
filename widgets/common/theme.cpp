#include "widgets/common/theme.h"

#include "core/base/installation.h"

#include <QApplication>
#include <QIconEngine>
#include <QPainter>
#include <QPalette>
#include <QProxyStyle>
#include <QSettings>
#include <QStyleOption>
#include <QToolTip>

#include <array>

namespace tensorgraft {
namespace {

const char *const themeKey = "theme";
constexpr std::array themeNames{"system", "light", "dark"};

QPalette paletteFor(bool dark)
{
    const auto pick = [dark](QRgb light, QRgb darker) { return QColor(dark ? darker : light); };
    const QColor text = pick(0x1f2328, 0xe3e6ea);
    const QColor faint = pick(0x69717c, 0x98a0aa);
    QPalette palette(pick(0xf3f4f6, 0x363a41), pick(0xf1f2f4, 0x2a2d32));
    for (const auto role : {QPalette::WindowText, QPalette::Text, QPalette::ButtonText, QPalette::ToolTipText,
                            QPalette::HighlightedText}) {
        palette.setColor(role, text);
        palette.setColor(QPalette::Disabled, role, pick(0xa0a6ae, 0x6c737c));
    }
    palette.setColor(QPalette::Base, pick(0xffffff, 0x1e2024));
    palette.setColor(QPalette::AlternateBase, pick(0xf7f8fa, 0x24262b));
    palette.setColor(QPalette::ToolTipBase, pick(0xffffff, 0x363a41));
    palette.setColor(QPalette::PlaceholderText, faint);
    palette.setColor(QPalette::Mid, pick(0xd0d4da, 0x474c55));
    palette.setColor(QPalette::Light, pick(0xffffff, 0x3c4048));
    palette.setColor(QPalette::Highlight, pick(0xb9d7f8, 0x2f5580));
    palette.setColor(QPalette::Link, pick(0x0b66c3, 0x6cb2f5));
    return palette;
}

void outlineFocus(QPainter &painter, const QRect &rect, const QPalette &palette)
{
    painter.save();
    painter.setRenderHint(QPainter::Antialiasing);
    painter.setPen(QPen(palette.link(), 1));
    painter.setBrush(Qt::NoBrush);
    painter.drawRoundedRect(QRectF(rect).adjusted(0.5, 0.5, -0.5, -0.5), 2, 2);
    painter.restore();
}

/// Without the coloured icons that Fusion puts on the buttons of dialogs. Fusion also marks the focus in a
/// darker shade of the highlight, which a dark window swallows.
class PlainFusion : public QProxyStyle {
public:
    PlainFusion() : QProxyStyle("Fusion") {}

    int styleHint(StyleHint hint, const QStyleOption *option, const QWidget *widget,
                  QStyleHintReturn *result) const override
    {
        return hint == SH_DialogButtonBox_ButtonsHaveIcons
                   ? 0
                   : QProxyStyle::styleHint(hint, option, widget, result);
    }

    void drawPrimitive(PrimitiveElement element, const QStyleOption *option, QPainter *painter,
                       const QWidget *widget) const override
    {
        if (element != PE_FrameFocusRect)
            QProxyStyle::drawPrimitive(element, option, painter, widget);
        // An empty box would hardly differ from a dark window.
        if (element == PE_IndicatorCheckBox && isDark(option->palette)) {
            painter->save();
            painter->setPen(option->palette.color(QPalette::Disabled, QPalette::Text));
            painter->setBrush(Qt::NoBrush);
            painter->drawRect(option->rect.adjusted(0, 0, -1, -1));
            painter->restore();
        }
        const bool byKeyboard = option->state.testFlag(State_KeyboardFocusChange);
        if ((element == PE_FrameFocusRect && byKeyboard) ||
            (option->state.testFlag(State_HasFocus) &&
             (element == PE_FrameLineEdit || (element == PE_PanelButtonCommand && byKeyboard))))
            outlineFocus(*painter, option->rect, option->palette);
    }
};

class PaintedIconEngine : public QIconEngine {
public:
    explicit PaintedIconEngine(std::function<void(QPainter &, const QRect &)> paint)
        : m_paint(std::move(paint))
    {
    }

    QIconEngine *clone() const override { return new PaintedIconEngine(m_paint); }

    void paint(QPainter *painter, const QRect &rect, QIcon::Mode mode, QIcon::State /*state*/) override
    {
        painter->save();
        painter->setRenderHint(QPainter::Antialiasing);
        painter->setOpacity(mode == QIcon::Disabled ? 0.35 : 1);
        m_paint(*painter, rect);
        painter->restore();
    }

    QPixmap pixmap(const QSize &size, QIcon::Mode mode, QIcon::State state) override
    {
        QPixmap result(size);
        result.fill(Qt::transparent);
        QPainter painter(&result);
        paint(&painter, result.rect(), mode, state);
        return result;
    }

private:
    std::function<void(QPainter &, const QRect &)> m_paint;
};

} // namespace

void applyTheme(Theme theme)
{
    static const bool systemIsDark = [] {
        const bool dark = isDark(QApplication::palette());
        QApplication::setStyle(new PlainFusion);
        return dark;
    }();
    const QPalette palette = paletteFor(theme == Theme::System ? systemIsDark : theme == Theme::Dark);
    QApplication::setPalette(palette);
    QToolTip::setPalette(palette);
}

void chooseTheme(Theme theme)
{
    QSettings().setValue(themeKey, themeNames[static_cast<std::size_t>(theme)]);
    applyTheme(theme);
}

Theme chosenTheme()
{
    const QString name = QSettings().value(themeKey).toString();
    return name == themeNames[1] ? Theme::Light : name == themeNames[2] ? Theme::Dark : Theme::System;
}

QColor colorOf(Hue hue)
{
    constexpr std::array<QRgb, 7> onLight{0x69717c, 0x00805c, 0x0b6bb8, 0x9a4bb0,
                                          0x967000, 0xc85a00, 0xcc1f3c};
    constexpr std::array<QRgb, 7> onDark{0x98a0aa, 0x45c79b, 0x62b4f2, 0xd49ae6,
                                         0xe2c64a, 0xff9a4d, 0xff7085};
    return (isDark(QApplication::palette()) ? onDark : onLight)[static_cast<std::size_t>(hue)];
}

QColor withAlpha(QColor color, int alpha)
{
    color.setAlpha(alpha);
    return color;
}

QIcon paintedIcon(std::function<void(QPainter &, const QRect &)> paint)
{
    return QIcon(new PaintedIconEngine(std::move(paint)));
}

QIcon themedIcon(const QString &name)
{
    const QIcon shape(QString::fromStdString(resourcePath("icons/" + name.toStdString() + ".svg")));
    return paintedIcon([shape](QPainter &painter, const QRect &rect) {
        QPixmap tinted = shape.pixmap(rect.size(), painter.device()->devicePixelRatioF());
        if (tinted.isNull())
            return;
        QPainter tint(&tinted);
        tint.setCompositionMode(QPainter::CompositionMode_SourceIn);
        tint.fillRect(tinted.rect(), QApplication::palette().text());
        tint.end();
        painter.drawPixmap(rect, tinted);
    });
}

bool isDark(const QPalette &palette)
{
    return palette.window().color().lightness() < 128;
}

} // namespace tensorgraft
