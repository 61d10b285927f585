#pragma once

#include <QKeySequence>
#include <QList>

#include <array>

class QAction;
class QMenu;
class QPoint;
class QWidget;

namespace tensorgraft {

/// The menus of a tab, and the context menu of its trees. They belong to `tab`.
class Menus {
public:
    enum class Menu { File, Edit, Map, Recipe, View };

    explicit Menus(QWidget &tab);

    const std::array<QMenu *, 5> &all() const { return m_menus; }
    /// As a group at the end. A shortcut works only while its action is in a menu of the current tab.
    void add(Menu which, const QList<QAction *> &actions);
    /// To the first group of View.
    void addPage(QAction *action);
    /// It shows those that are enabled.
    void addToContextMenu(const QList<QAction *> &actions) { m_contextGroups << actions; }
    void showContextMenu(const QPoint &position) const;
    /// For View. The choice is remembered.
    QAction *makePanelSwitch(const QString &text, const QKeySequence &shortcut, QWidget *panel) const;

private:
    QMenu &menu(Menu which) const { return *m_menus[static_cast<std::size_t>(which)]; }

    QWidget &m_tab;
    std::array<QMenu *, 5> m_menus;
    QAction *m_endOfPages;
    QList<QList<QAction *>> m_contextGroups;
};

} // namespace tensorgraft
