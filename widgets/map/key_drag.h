#pragma once

#include "widgets/document/mapped_plan.h"

#include <QObject>
#include <QPoint>
#include <QTimer>

class QDropEvent;
class QLabel;
class QMimeData;

namespace tensorgraft {

class MapView;

/// Keys, of tensors or groups, that are dragged from one tree onto rows of a tree.
struct KeyDrop {
    Side fromSide = Side::Source;
    std::vector<std::string> dragged;
    Side ontoSide = Side::Target;
    /// The row under the pointer, or the whole selection if that row is part of it.
    std::vector<std::string> onto;
    bool isOntoGroup = false;

    bool operator==(const KeyDrop &) const = default;
};

/// Carries out drags in the map's trees, and leaves their meaning to others.
class KeyDrag : public QObject {
    Q_OBJECT

public:
    explicit KeyDrag(MapView &map);

    /// What a drag of that tree's selection carries. The caller owns it.
    QMimeData *mimeDataFor(Side side) const;
    /// Says, beside the pointer, what a drop would do.
    void showHint(const QString &text);

signals:
    void hovered(const tensorgraft::KeyDrop &drop);
    void left();
    void dropped(const tensorgraft::KeyDrop &drop);

protected:
    bool eventFilter(QObject *watched, QEvent *event) override;

private:
    void start(Side side);
    std::optional<KeyDrop> dropFor(Side side, const QDropEvent &event) const;
    void hover(Side side, QDropEvent &event);
    void endHover();
    void whileResting();

    MapView &m_map;
    QByteArray m_identity;
    QLabel *m_hint;
    std::optional<KeyDrop> m_hovered;
    Side m_side = Side::Target;
    QPoint m_pointer;
    QTimer m_rest;
    int m_restTicks = 0;
};

/// The keys of a tree's selected rows that can be linked, in the order of their selection.
std::vector<std::string> linkableKeys(const MapView &map, Side side);

} // namespace tensorgraft
