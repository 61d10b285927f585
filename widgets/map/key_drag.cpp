#include "widgets/map/key_drag.h"

#include "widgets/common/plain_text.h"
#include "widgets/map/key_view.h"
#include "widgets/map/map_view.h"

#include <QDrag>
#include <QDropEvent>
#include <QLabel>
#include <QMimeData>
#include <QPainter>
#include <QScrollBar>
#include <QUuid>

namespace tensorgraft {
namespace {

const char *const keysFormat = "application/x-tensorgraft-keys";
constexpr int tickMs = 60;
constexpr int ticksBeforeExpanding = 15;
constexpr int scrollMargin = 12;

QPixmap tagFor(const QString &text, const QWidget &like)
{
    const QFontMetrics metrics = like.fontMetrics();
    const QString shown = metrics.elidedText(text, Qt::ElideLeft, 260);
    const QRect rect(0, 0, metrics.horizontalAdvance(shown) + 14, metrics.height() + 6);
    QPixmap tag(rect.size() * like.devicePixelRatioF());
    tag.setDevicePixelRatio(like.devicePixelRatioF());
    tag.fill(like.palette().highlight().color());
    QPainter painter(&tag);
    painter.setFont(like.font());
    painter.setPen(like.palette().text().color());
    painter.drawText(rect, Qt::AlignCenter, shown);
    return tag;
}

} // namespace

std::vector<std::string> linkableKeys(const MapView &map, Side side)
{
    const KeyView &view = map.view(side);
    std::vector<std::string> keys;
    for (const int id : view.selectedIds()) {
        if (view.isLinkable(id))
            keys.push_back(view.keys().tree()[id].key);
    }
    return keys;
}

KeyDrag::KeyDrag(MapView &map)
    : QObject(&map), m_map(map), m_identity(QUuid::createUuid().toByteArray()), m_hint(plainLabel({}, &map))
{
    m_hint->setAccessibleName(tr("Drop hint"));
    m_hint->setAttribute(Qt::WA_TransparentForMouseEvents);
    m_hint->setAutoFillBackground(true);
    m_hint->setBackgroundRole(QPalette::ToolTipBase);
    m_hint->setFrameShape(QFrame::StyledPanel);
    m_hint->setMargin(5);
    m_hint->setWordWrap(true);
    m_hint->hide();
    m_rest.setInterval(tickMs);
    connect(&m_rest, &QTimer::timeout, this, &KeyDrag::whileResting);
    for (const Side side : {Side::Source, Side::Target}) {
        map.view(side).viewport()->setAcceptDrops(true);
        map.view(side).viewport()->installEventFilter(this);
        connect(&map.view(side), &KeyView::dragRequested, this, [this, side] { start(side); });
    }
}

QMimeData *KeyDrag::mimeDataFor(Side side) const
{
    QByteArrayList fields{m_identity, QByteArray::number(static_cast<int>(side))};
    for (const std::string &key : linkableKeys(m_map, side))
        fields << QByteArray::fromStdString(key).toHex();
    auto *data = new QMimeData;
    data->setData(keysFormat, fields.join(' '));
    return data;
}

void KeyDrag::start(Side side)
{
    const std::vector<std::string> keys = linkableKeys(m_map, side);
    if (keys.empty())
        return;
    auto *drag = new QDrag(&m_map.view(side));
    drag->setMimeData(mimeDataFor(side));
    drag->setPixmap(
        tagFor(keys.size() == 1 ? displayText(keys.front()) : countOf(std::ssize(keys), "key"), m_map));
    drag->setHotSpot({-16, drag->pixmap().deviceIndependentSize().toSize().height() + 6});
    drag->exec(Qt::CopyAction);
    endHover();
}

std::optional<KeyDrop> KeyDrag::dropFor(Side side, const QDropEvent &event) const
{
    const QByteArrayList fields = event.mimeData()->data(keysFormat).split(' ');
    const KeyView &view = m_map.view(side);
    const int id = KeyModel::idOf(view.indexAt(event.position().toPoint()));
    if (fields.size() < 3 || fields[0] != m_identity || !view.isLinkable(id))
        return std::nullopt;
    KeyDrop drop{.fromSide = fields[1] == "0" ? Side::Source : Side::Target, .ontoSide = side};
    // Keys move within the output; with a target, a drag leads from one tree to the other.
    if (view.keys().mapping()->hasTarget() ? drop.fromSide == side
                                           : side != Side::Target || drop.fromSide != side)
        return std::nullopt;
    for (const QByteArray &field : fields.mid(2))
        drop.dragged.push_back(QByteArray::fromHex(field).toStdString());
    const KeyNode &node = view.keys().tree()[id];
    const bool takesSelection =
        view.keys().mapping()->hasTarget() && std::ranges::count(view.selectedIds(), id) > 0;
    drop.onto = takesSelection ? linkableKeys(m_map, side) : std::vector{node.key};
    drop.isOntoGroup = !node.isLeaf();
    return drop;
}

bool KeyDrag::eventFilter(QObject *watched, QEvent *event)
{
    const QEvent::Type type = event->type();
    if (type == QEvent::DragLeave) {
        endHover();
        return true;
    }
    if (type != QEvent::DragEnter && type != QEvent::DragMove && type != QEvent::Drop)
        return false;
    const Side side = watched == m_map.view(Side::Source).viewport() ? Side::Source : Side::Target;
    auto &drag = *static_cast<QDropEvent *>(event);
    if (!drag.mimeData()->hasFormat(keysFormat)) {
        // Files are for the window.
        drag.ignore();
    } else if (type == QEvent::Drop) {
        const std::optional<KeyDrop> drop = dropFor(side, drag);
        endHover();
        drag.setAccepted(drop.has_value());
        if (drop)
            emit dropped(*drop);
    } else {
        hover(side, drag);
    }
    return true;
}

void KeyDrag::hover(Side side, QDropEvent &event)
{
    const std::optional<KeyDrop> drop = dropFor(side, event);
    if (drop != m_hovered)
        endHover();
    m_side = side;
    m_pointer = event.position().toPoint();
    if (std::exchange(m_hovered, drop) != drop)
        emit hovered(*drop);
    m_restTicks = 0;
    m_rest.start();
    KeyView &view = m_map.view(side);
    view.markDropRow(drop ? KeyModel::idOf(view.indexAt(m_pointer)) : 0);
    // Without an accepted enter, no further events come.
    event.setDropAction(Qt::CopyAction);
    event.setAccepted(drop || event.type() == QEvent::DragEnter);
}

void KeyDrag::endHover()
{
    m_rest.stop();
    m_hint->hide();
    m_map.view(m_side).markDropRow(0);
    if (std::exchange(m_hovered, std::nullopt))
        emit left();
}

void KeyDrag::whileResting()
{
    KeyView &view = m_map.view(m_side);
    const int direction = m_pointer.y() < scrollMargin                               ? -1
                          : m_pointer.y() > view.viewport()->height() - scrollMargin ? 1
                                                                                     : 0;
    QScrollBar *bar = view.verticalScrollBar();
    const int before = bar->value();
    if (++m_restTicks > ticksBeforeExpanding / 3)
        bar->setValue(before + direction);
    if (bar->value() != before) {
        // Another row is under the pointer now.
        endHover();
        m_rest.start();
    } else if (m_restTicks == ticksBeforeExpanding && m_hovered) {
        view.expand(view.indexAt(m_pointer).siblingAtColumn(0));
    }
}

void KeyDrag::showHint(const QString &text)
{
    if (!m_hovered)
        return;
    m_hint->setText(text);
    const int width = std::min(m_hint->fontMetrics().boundingRect(QRect(), 0, text).width() + 20, 420);
    m_hint->resize(width, m_hint->heightForWidth(width));
    const QPoint pointer = m_map.view(m_side).viewport()->mapTo(&m_map, m_pointer);
    const bool fitsBelow = pointer.y() + 26 + m_hint->height() <= m_map.height();
    m_hint->move(std::clamp(pointer.x() + 16, 0, std::max(m_map.width() - width - 4, 0)),
                 fitsBelow ? pointer.y() + 26 : pointer.y() - 34 - m_hint->height());
    m_hint->raise();
    m_hint->show();
}

} // namespace tensorgraft
