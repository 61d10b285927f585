#include "widgets/map/link_evidence.h"

#include "widgets/common/freed_on_worker.h"
#include "widgets/common/theme.h"

#include <QGuiApplication>
#include <QPainter>

namespace tensorgraft {
namespace {

/// In a box of 16 by 16.
void paintBadge(QPainter &painter, Verdict verdict)
{
    const QColor color = colorOf(verdict);
    const QColor paper = QGuiApplication::palette().color(QPalette::Base);
    const auto penOf = [](const QColor &ink) {
        return QPen(ink, 1.6, Qt::SolidLine, Qt::RoundCap, Qt::RoundJoin);
    };
    const QPointF middle(8, 8);
    painter.setRenderHint(QPainter::Antialiasing);
    painter.setPen(Qt::NoPen);
    painter.setBrush(color);
    switch (verdict) {
    case Verdict::Proved:
        painter.drawEllipse(middle, 6.5, 6.5);
        painter.setPen(penOf(paper));
        painter.drawPolyline(QPolygonF({{5, 8.3}, {7.2, 10.5}, {11, 5.7}}));
        break;
    case Verdict::Agreeing:
        painter.setBrush(paper);
        painter.setPen(QPen(color, 1.2));
        painter.drawEllipse(middle, 6, 6);
        painter.setPen(penOf(color));
        painter.drawLines(QList<QLineF>{{5.5, 6.5, 10.5, 6.5}, {5.5, 9.5, 10.5, 9.5}});
        break;
    case Verdict::Guessed: painter.drawEllipse(middle, 2.3, 2.3); break;
    case Verdict::Doubtful:
        painter.drawPolygon(QPolygonF({{8, 0}, {16, 8}, {8, 16}, {0, 8}}));
        painter.setPen(penOf(paper));
        painter.drawArc(QRectF(6, 4.3, 4, 4), -90 * 16, 260 * 16);
        painter.drawPoint(QPointF(8, 11.4));
        break;
    case Verdict::Refuted:
        painter.drawRoundedRect(QRectF(2, 2, 12, 12), 1.5, 1.5);
        painter.setPen(penOf(paper));
        painter.drawLines(QList<QLineF>{{5.4, 5.4, 10.6, 10.6}, {5.4, 10.6, 10.6, 5.4}});
        break;
    }
}

} // namespace

LinkEvidencePtr evidenceFor(const MappedPlanPtr &mapping, std::shared_ptr<const jobs::Judgement> judgement,
                            const Context &context)
{
    const bool isCovered = judgement && judgement->covers(*mapping);
    const auto evidence = freedOnWorker<LinkEvidence>(LinkEvidence{mapping, std::move(judgement), isCovered});
    const MappedSide &side = mapping->side(Side::Target);
    const KeyTree &tree = *side.tree;
    auto &[apart, folded] = evidence->rows;
    apart.resize(tree.size());
    folded.resize(tree.size());
    for (const PlannedTensor &planned : mapping->plan.tensors) {
        context.throwIfStopped();
        if (const int id = tree.findLeaf(planned.key); id > 0)
            apart[id] = jobs::verdictOn(planned, *mapping, evidence->judgement.get()).kind;
    }
    for (const auto &suggestion : mapping->suggestions) {
        for (const FoundLink &link : suggestion->links) {
            if (const int id = tree.findLeaf(link.to); id > 0)
                apart[id] = link.isSure() ? Verdict::Guessed : Verdict::Doubtful;
        }
    }
    // A row's layers and children come after it.
    for (int id = tree.size() - 1; id > 0; --id) {
        if (tree[id].isLeaf() && apart[id])
            ++evidence->totals[static_cast<std::size_t>(*apart[id])];
        folded[id] = std::max(folded[id], apart[id]);
        apart[tree[id].parent] = std::max(apart[tree[id].parent], apart[id]);
        for (const int holder : {side.rows[id].foldedInto, tree[id].parent})
            folded[holder] = std::max(folded[holder], folded[id]);
    }
    return evidence;
}

QString nameOf(Verdict verdict)
{
    constexpr std::array<const char *, verdictCount> names{"proved", "agreeing so far", "guessed", "doubtful",
                                                           "refuted"};
    return names[static_cast<std::size_t>(verdict)];
}

QColor colorOf(Verdict verdict)
{
    using enum Hue;
    constexpr std::array<Hue, verdictCount> hues{Green, Blue, Grey, Amber, Red};
    return colorOf(hues[static_cast<std::size_t>(verdict)]);
}

QIcon badgeOf(Verdict verdict)
{
    return paintedIcon([verdict](QPainter &painter, const QRect &rect) {
        const double size = std::min(rect.width(), rect.height());
        painter.translate(QRectF(rect).center() - QPointF(size, size) / 2);
        painter.scale(size / 16, size / 16);
        paintBadge(painter, verdict);
    });
}

} // namespace tensorgraft
