#pragma once

#include "widgets/common/message_bar.h"
#include "widgets/document/mapped_plan.h"

namespace tensorgraft {

class Document;
class FilterBar;
class KeyView;

/// The two trees with their links, the filters above them, and a line below that speaks of the selection.
class MapView : public QWidget {
    Q_OBJECT

public:
    MapView(Document &document, QAction *openSource, QAction *openTarget, QWidget *parent = nullptr);

    KeyView &view(Side side) const { return *m_views[static_cast<std::size_t>(side)]; }
    /// The tree in which a row was last picked.
    KeyView &activeView() const { return view(m_activeSide); }
    /// Null when nothing is selected.
    const KeyNode *currentNode() const;
    /// The output tensor that the current row is, or first leads to; null when there is none.
    const PlannedTensor *currentOutput() const;
    /// The current row if it is a tensor, or the largest in a group of a few; otherwise 0.
    int inspectedId() const;
    const PlannedTensor *inspectedOutput() const { return outputOf(inspectedId()); }
    /// The keys, inside the root, of the leaves that the active selection stands for on `side`: its own,
    /// or those that it is linked to.
    std::vector<std::string> selectedKeys(Side side) const;

    /// Clears the filter if it hides the key.
    void reveal(Side side, std::string_view key);
    /// Search, folding, expansion and the steps between problems.
    const QList<QAction *> &viewActions() const { return m_viewActions; }
    QAction *nextProblemAction() const { return m_next; }
    QAction *previousProblemAction() const { return m_previous; }

    /// What the line below the trees says while there is no news.
    void setDescription(const Message &message);
    /// Stays until another row is picked or the recipe changes. An empty text ends it.
    void setNews(const Message &message);
    bool hasNews() const { return m_hasNews; }

signals:
    /// The selection, or the mapping under it.
    void currentChanged();
    void menuRequested(const QPoint &globalPosition);

private:
    const PlannedTensor *outputOf(int id) const;
    void showMapping();
    void leaveSearch();
    void pick(Side side);
    void markPartners(bool scrollsThere);
    void revealRow(Side side, int id);
    void stepToProblem(int direction);

    Document &m_document;
    FilterBar *m_filters;
    std::array<KeyView *, 2> m_views{};
    MessageBar *m_line;
    Message m_description;
    bool m_hasNews = false;
    Side m_activeSide = Side::Source;
    QList<QAction *> m_viewActions;
    QAction *m_next;
    QAction *m_previous;
};

} // namespace tensorgraft
