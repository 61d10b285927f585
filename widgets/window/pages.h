#pragma once

#include <QStackedWidget>

class QActionGroup;
class QBoxLayout;
class QSplitter;
class QTabWidget;

namespace tensorgraft {

class Document;
class MapView;

/// Where the views of a tab lie, and which of them is in front.
class Pages : public QStackedWidget {
public:
    /// It takes them.
    struct Views {
        MapView *map = nullptr;
        QWidget *inspector = nullptr;
        QWidget *compare = nullptr;
        QWidget *verify = nullptr;
        QTabWidget *recipePanel = nullptr;
    };

    Pages(Document &document, const Views &views);

    /// It stands in for the pages while no file is open.
    void setWelcomePage(QWidget *page);
    /// With the recipe panel at its right. Returns the action that shows it.
    QAction *addPage(const QString &text, const QString &icon, QWidget *page);
    /// These take the widget, which shows and hides itself.
    void addAboveTrees(QWidget *bar);
    /// At the left of the inspector, in a splitter.
    void addBesideInspector(QWidget *pane);

    QList<QAction *> pageActions() const;
    QAction *mapAction() const { return m_showMap; }
    QAction *verifyAction() const { return m_showVerify; }
    /// The inspector, and what is beside it.
    QWidget *lowerPanes() const;

    void focusTree();
    void restoreLayout(const QSize &windowSize);
    void saveLayout() const;

private:
    QAction *makePageAction(const QString &text, const QString &icon, QWidget *page);
    void showPage();
    void makeRoomForCompare();

    Document &m_document;
    Views m_views;
    QActionGroup *m_actions;
    QAction *m_showMap = nullptr;
    QAction *m_showVerify = nullptr;
    /// At the left in `m_columns`.
    QStackedWidget *m_pages;
    QSplitter *m_columns;
    QSplitter *m_rows;
    QSplitter *m_lowerPanes;
    QBoxLayout *m_aroundTrees = nullptr;
    QWidget *m_welcome = nullptr;
    QWidget *m_chosenPage;
    /// Whether Compare wants the room of the recipe panel, and whether that was hidden for it.
    bool m_needsRoom = false;
    bool m_hasGivenWay = false;
};

/// In a narrower window, what can be spared gives way.
constexpr int roomyWidth = 1500;

} // namespace tensorgraft
