#include "widgets/compare/diff_style.h"

#include "widgets/plots/colours.h"

#include <QGuiApplication>
#include <QPalette>

#include <cmath>

namespace tensorgraft {

QString glyphOf(DiffStatus status)
{
    constexpr std::array<const char *, diffStatusCount> glyphs = {"=", "≈", "?", "≠", "◀", "▶", "▲"};
    return glyphs.at(static_cast<std::size_t>(status));
}

QString labelOf(DiffStatus status)
{
    const std::array<QString, diffStatusCount> words = {
        QObject::tr("identical"), QObject::tr("close"),     QObject::tr("unknown"), QObject::tr("changed"),
        QObject::tr("only in A"), QObject::tr("only in B"), QObject::tr("shape")};
    return glyphOf(status) + " " + words.at(static_cast<std::size_t>(status));
}

QColor colourOf(DiffStatus status)
{
    enum Series { Blue, Orange, Green };
    const bool differs = status == DiffStatus::Changed || status == DiffStatus::OtherShape;
    return seriesColour(status <= DiffStatus::Close ? Green
                        : differs                   ? Orange
                                                    : Blue,
                        QGuiApplication::palette());
}

std::optional<DiffStatus> worstOf(const DiffSummary &summary)
{
    for (std::size_t status = diffStatusCount; status-- > 0;) {
        if (summary.counts.at(status) > 0)
            return static_cast<DiffStatus>(status);
    }
    return std::nullopt;
}

double sizeOfChange(const DiffSummary &summary)
{
    const auto worst = worstOf(summary);
    if (worst > DiffStatus::Changed ||
        (summary.difference ? summary.difference->nonFiniteMismatches > 0 : worst > DiffStatus::Close))
        return std::numeric_limits<double>::infinity();
    return summary.difference ? summary.difference->relativeL2() : 0;
}

QVariant tintFor(double change)
{
    if (change == 0)
        return {};
    QColor tint = colourOf(DiffStatus::Changed);
    tint.setAlphaF(static_cast<float>(0.05 + 0.4 * std::clamp(1 + std::log10(change) / 6, 0.0, 1.0)));
    return QBrush(tint);
}

} // namespace tensorgraft
