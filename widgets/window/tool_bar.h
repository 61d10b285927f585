#pragma once

#include <QToolBar>

class QToolButton;

namespace tensorgraft {

class Document;
class PlanSummary;

/// From left to right: the pages, saving and undoing, the tools that suit the document, the plan and Convert.
class ToolBar : public QToolBar {
public:
    enum class Shown { Always, WithTarget, WithoutTarget };
    struct Actions {
        QAction *showMap = nullptr;
        QList<QAction *> history;
        /// These act on the selection in the trees.
        QList<QAction *> edits;
        QList<QAction *> problems;
        QAction *convert = nullptr;
    };

    ToolBar(Document &document, const Actions &actions);

    void addPage(QAction *action);
    /// With its text. It is also hidden while the action is not visible.
    void addTool(QAction *action, Shown shown);
    PlanSummary &summary() const { return *m_summary; }

protected:
    void resizeEvent(QResizeEvent *event) override;

private:
    void addButton(QToolButton *button, Shown shown);

    Document &m_document;
    QAction *m_showMap;
    QList<QToolButton *> m_editButtons;
    PlanSummary *m_summary;
    /// What further pages and tools are put in front of.
    QAction *m_endOfPages;
    QAction *m_endOfTools = nullptr;
};

} // namespace tensorgraft
