#include "widgets/window/pages.h"

#include "widgets/common/actions.h"
#include "widgets/document/document.h"
#include "widgets/map/key_view.h"
#include "widgets/map/map_view.h"

#include <QActionGroup>
#include <QBoxLayout>
#include <QSettings>
#include <QSplitter>
#include <QTabBar>
#include <QTabWidget>

namespace tensorgraft {

Pages::Pages(Document &document, const Views &views)
    : m_document(document), m_views(views), m_actions(new QActionGroup(this)), m_pages(new QStackedWidget),
      m_columns(new QSplitter), m_rows(new QSplitter(Qt::Vertical)), m_lowerPanes(new QSplitter),
      m_chosenPage(m_rows)
{
    auto *trees = new QWidget;
    m_aroundTrees = new QVBoxLayout(trees);
    m_aroundTrees->setContentsMargins({});
    m_aroundTrees->setSpacing(0);
    m_aroundTrees->addWidget(views.map, 1);
    m_lowerPanes->addWidget(views.inspector);
    m_rows->addWidget(trees);
    m_rows->addWidget(m_lowerPanes);
    m_columns->addWidget(m_pages);
    m_columns->addWidget(views.recipePanel);
    m_columns->setStretchFactor(0, 1);
    for (QSplitter *splitter : {m_rows, m_columns, m_lowerPanes})
        splitter->setChildrenCollapsible(false);
    addWidget(m_columns);
    addWidget(views.verify);

    m_showMap = addPage(tr("&Map"), "map", m_rows);
    addPage(tr("C&ompare"), "compare", views.compare);
    m_showVerify = makePageAction(tr("&Verify"), "verify", views.verify);
    m_showMap->setChecked(true);
    for (const QAction *action : views.map->viewActions())
        connect(action, &QAction::triggered, m_showMap, &QAction::trigger);
    connect(&document, &Document::mappingChanged, this, &Pages::showPage);
}

void Pages::setWelcomePage(QWidget *page)
{
    m_welcome = page;
    insertWidget(0, page);
    setCurrentWidget(page);
}

QAction *Pages::addPage(const QString &text, const QString &icon, QWidget *page)
{
    m_pages->addWidget(page);
    return makePageAction(text, icon, page);
}

void Pages::addAboveTrees(QWidget *bar)
{
    m_aroundTrees->insertWidget(m_aroundTrees->indexOf(m_views.map), bar);
}

void Pages::addBesideInspector(QWidget *pane)
{
    m_lowerPanes->insertWidget(m_lowerPanes->indexOf(m_views.inspector), pane);
}

QList<QAction *> Pages::pageActions() const
{
    return m_actions->actions();
}

QWidget *Pages::lowerPanes() const
{
    return m_lowerPanes;
}

QAction *Pages::makePageAction(const QString &text, const QString &icon, QWidget *page)
{
    const QKeySequence shortcut(QString("Ctrl+%1").arg(m_actions->actions().size() + 1));
    const auto choose = [this, page] {
        m_chosenPage = page;
        showPage();
        if (page == m_views.compare)
            page->setFocus();
    };
    QAction *action = m_actions->addAction(makeAction(this, text, shortcut, choose, icon));
    action->setCheckable(true);
    return action;
}

void Pages::showPage()
{
    if (m_chosenPage == m_views.verify) {
        setCurrentWidget(m_views.verify);
        return;
    }
    m_pages->setCurrentWidget(m_chosenPage);
    makeRoomForCompare();
    QWidget *screen = m_document.mapping() ? m_columns : m_welcome;
    if (screen == currentWidget())
        return;
    setCurrentWidget(screen);
    focusTree();
}

/// In a small window, a recipe without rules gives way.
void Pages::makeRoomForCompare()
{
    const MappedPlanPtr &mapping = m_document.mapping();
    const bool needsRoom = m_chosenPage == m_views.compare && width() < roomyWidth && mapping &&
                           mapping->request.recipe.rules.empty();
    if (std::exchange(m_needsRoom, needsRoom) == needsRoom)
        return;
    if (needsRoom) {
        m_hasGivenWay = !m_views.recipePanel->isHidden();
        m_views.recipePanel->hide();
    } else if (m_hasGivenWay) {
        m_views.recipePanel->show();
    }
}

void Pages::focusTree()
{
    if (const MappedPlanPtr &mapping = m_document.mapping(); mapping && isVisible())
        m_views.map->view(mapping->isOneFile() ? Side::Target : Side::Source).setFocus();
}

void Pages::restoreLayout(const QSize &windowSize)
{
    const int panelWidth =
        std::max(windowSize.width() / 4, m_views.recipePanel->tabBar()->sizeHint().width() + 8);
    m_columns->setSizes({windowSize.width() - panelWidth, panelWidth});
    m_rows->setSizes({windowSize.height() * 56 / 100, windowSize.height() * 44 / 100});
    const QSettings settings;
    m_columns->restoreState(settings.value("columns").toByteArray());
    m_rows->restoreState(settings.value("rows").toByteArray());
}

void Pages::saveLayout() const
{
    QSettings settings;
    settings.setValue("columns", m_columns->saveState());
    settings.setValue("rows", m_rows->saveState());
}

} // namespace tensorgraft
