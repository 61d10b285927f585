#include "widgets/window/menus.h"

#include "widgets/common/actions.h"

#include <QMenu>
#include <QSettings>

namespace tensorgraft {

Menus::Menus(QWidget &tab)
    : m_tab(tab), m_menus{new QMenu(QMenu::tr("&File"), &tab), new QMenu(QMenu::tr("&Edit"), &tab),
                          new QMenu(QMenu::tr("&Map"), &tab), new QMenu(QMenu::tr("&Recipe"), &tab),
                          new QMenu(QMenu::tr("&View"), &tab)},
      m_endOfPages(menu(Menu::View).addSeparator())
{
}

void Menus::addPage(QAction *action)
{
    menu(Menu::View).insertAction(m_endOfPages, action);
}

void Menus::add(Menu which, const QList<QAction *> &actions)
{
    if (const QList<QAction *> present = menu(which).actions();
        !present.isEmpty() && !present.last()->isSeparator())
        menu(which).addSeparator();
    menu(which).addActions(actions);
}

void Menus::showContextMenu(const QPoint &position) const
{
    auto *popup = new QMenu(&m_tab);
    popup->setAttribute(Qt::WA_DeleteOnClose);
    for (const QList<QAction *> &group : m_contextGroups) {
        for (QAction *action : group) {
            if (action->isEnabled())
                popup->addAction(action);
        }
        popup->addSeparator();
    }
    popup->popup(position);
}

QAction *Menus::makePanelSwitch(const QString &text, const QKeySequence &shortcut, QWidget *panel) const
{
    const QString key = "hides" + QString(text).remove('&').remove(' ');
    if (QSettings().value(key).toBool())
        panel->hide();
    QAction *action = makeAction(&m_tab, text, shortcut, [panel, key] {
        panel->setVisible(panel->isHidden());
        QSettings().setValue(key, panel->isHidden());
    });
    action->setCheckable(true);
    // A panel also shows itself when it has something to say.
    QObject::connect(&menu(Menu::View), &QMenu::aboutToShow, action,
                     [action, panel] { action->setChecked(!panel->isHidden()); });
    return action;
}

} // namespace tensorgraft
