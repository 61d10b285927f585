#include "widgets/map/link_gutter.h"

#include "widgets/common/theme.h"
#include "widgets/map/key_view.h"
#include "widgets/map/link_evidence.h"
#include "widgets/map/status_style.h"

#include <QPainter>
#include <QPainterPath>

#include <map>

namespace tensorgraft {
namespace {

/// A collapsed group may hold any number of links; this many show where they lead.
constexpr std::size_t linksSampledPerRow = 64;
/// Stand for all rows beyond the screen.
constexpr int above = -1;
constexpr int below = -2;

struct Bundle {
    Status status = Status::None;
    std::size_t links = 1;
};

/// One tree's rows on screen.
struct Edge {
    const KeyView &view;
    std::map<int, int> heights;

    Edge(const KeyView &keys, int top) : view(keys)
    {
        for (const KeyView::RowOnScreen &row : keys.rowsOnScreen())
            heights.emplace(row.id, top + row.y);
    }

    int placeOf(int leaf) const
    {
        const int row = view.rowFor(leaf);
        if (row == 0 || heights.empty())
            return 0;
        return heights.contains(row) ? row : row < heights.begin()->first ? above : below;
    }

    bool isSelected(int row) const
    {
        return row > 0 && view.selectionModel()->isSelected(view.keys().indexOf(row));
    }
    bool isGroup(int row) const { return row > 0 && !view.keys().tree()[row].isLeaf(); }
};

using Bundles = std::map<std::pair<int, int>, Bundle>;

void addBundles(Bundles &bundles, const Edge &own, const Edge &other)
{
    const bool isSource = own.view.keys().side() == Side::Source;
    const MappedSide &target = own.view.keys().mapping()->side(Side::Target);
    for (const auto &[row, y] : own.heights) {
        if (own.view.isOpen(row))
            continue;
        const auto links = own.view.keys().mapped().linksOf(row);
        for (std::size_t i = 0; i < links.size(); i += 1 + links.size() / linksSampledPerRow) {
            const int place = other.placeOf(links[i].other);
            if (place == 0 || own.view.rowFor(links[i].own) == 0)
                continue;
            Bundle &bundle = bundles[isSource ? std::pair(row, place) : std::pair(place, row)];
            bundle.status =
                std::max(bundle.status, target.rows[isSource ? links[i].other : links[i].own].status);
            bundle.links = own.isGroup(row) && other.isGroup(place) ? links.size() : 1;
        }
    }
}

} // namespace

LinkGutter::LinkGutter(KeyView &source, KeyView &target, QWidget *parent)
    : QWidget(parent), m_source(source), m_target(target)
{
    setAccessibleName(tr("Links"));
    setMinimumWidth(56);
    setMaximumWidth(150);
    for (const KeyView *view : {&source, &target}) {
        connect(view, &KeyView::rowsMoved, this, qOverload<>(&QWidget::update));
        connect(view, &KeyView::picked, this, qOverload<>(&QWidget::update));
    }
}

void LinkGutter::setEvidence(std::shared_ptr<const LinkEvidence> evidence)
{
    m_evidence = std::move(evidence);
    update();
}

void LinkGutter::paintEvent(QPaintEvent * /*event*/)
{
    if (!m_source.keys().mapping() || m_source.keys().mapping() != m_target.keys().mapping())
        return;
    const int top = mapFromGlobal(m_source.viewport()->mapToGlobal(QPoint())).y();
    const Edge left(m_source, top);
    const Edge right(m_target, top);
    Bundles bundles;
    addBundles(bundles, left, right);
    addBundles(bundles, right, left);
    const bool hasEvidence = m_evidence && m_evidence->mapping == m_target.keys().mapping();
    const auto verdictOf = [&](int row) {
        return hasEvidence && row > 0 ? m_evidence->ofRow(row, m_target.keys().filter().folds())
                                      : std::nullopt;
    };

    QPainter painter(this);
    painter.setClipRect(0, top, width(), height() - top);
    painter.fillRect(rect(), palette().alternateBase());
    painter.fillRect(0, 0, 1, height(), palette().mid());
    painter.fillRect(width() - 1, 0, 1, height(), palette().mid());
    painter.setRenderHint(QPainter::Antialiasing);
    for (const auto &[ends, bundle] : bundles) {
        const auto [from, to] = ends;
        const bool isSelected = left.isSelected(from) || right.isSelected(to);
        // A link that leaves the screen is a short hook that points the way.
        const double hook = std::min(from, to) == above ? -9 : 9;
        const QPointF start =
            from > 0 ? QPointF(0, left.heights.at(from)) : QPointF(width() - 16, right.heights.at(to) + hook);
        const QPointF end = to > 0 ? QPointF(width(), right.heights.at(to)) : QPointF(16, start.y() + hook);
        QPainterPath path(start);
        if (from > 0 && to > 0)
            path.cubicTo({width() * 0.55, start.y()}, {width() * 0.45, end.y()}, end);
        else
            path.quadTo(from > 0 ? QPointF(end.x(), start.y()) : QPointF(start.x(), end.y()), end);
        const Verdict verdict = verdictOf(to).value_or(Verdict::Guessed);
        const bool isGrave = bundle.status == Status::Mismatch || verdict == Verdict::Refuted;
        const int alpha = isSelected ? 255 : isGrave || verdict == Verdict::Proved ? 210 : 125;
        const bool showsStatus = verdict == Verdict::Guessed || bundle.status == Status::Mismatch;
        painter.strokePath(path.translated(0, 0.5),
                           QPen(withAlpha(showsStatus ? colorOf(bundle.status) : colorOf(verdict), alpha),
                                (bundle.links > 6   ? 3.4
                                 : bundle.links > 1 ? 1.9
                                                    : 1.2) +
                                    (isSelected ? 1 : 0),
                                verdict == Verdict::Refuted          ? Qt::DotLine
                                : bundle.status == Status::Suggested ? Qt::DashLine
                                                                     : Qt::SolidLine,
                                Qt::FlatCap));
    }
    for (const auto &[row, y] : right.heights) {
        if (const std::optional<Verdict> verdict = verdictOf(row); verdict && !m_target.isOpen(row))
            badgeOf(*verdict).paint(&painter, QRect(width() - 18, y - 7, 15, 15));
    }
}

} // namespace tensorgraft
