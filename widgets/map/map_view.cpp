#include "widgets/map/map_view.h"

#include "widgets/common/actions.h"
#include "widgets/document/document.h"
#include "widgets/map/filter_bar.h"
#include "widgets/map/key_pane.h"
#include "widgets/map/key_view.h"
#include "widgets/map/link_gutter.h"

#include <QBoxLayout>

namespace tensorgraft {

MapView::MapView(Document &document, QAction *openSource, QAction *openTarget, QWidget *parent)
    : QWidget(parent), m_document(document), m_filters(new FilterBar),
      m_line(new MessageBar(tr("Link status"), this)),
      m_next(makeAction(
          this, tr("&Next Problem"), Qt::Key_F8, [this] { stepToProblem(1); }, "down")),
      m_previous(makeAction(
          this, tr("&Previous Problem"), Qt::SHIFT | Qt::Key_F8, [this] { stepToProblem(-1); }, "up"))
{
    auto *source = new KeyPane(document, Side::Source, openSource);
    auto *target = new KeyPane(document, Side::Target, openTarget);
    m_views = {&source->view(), &target->view()};
    m_line->reserveLines(2);
    for (KeyPane *pane : {source, target})
        pane->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Expanding);

    auto *trees = new QHBoxLayout;
    trees->addWidget(source, 9);
    trees->addWidget(new LinkGutter(source->view(), target->view()), 2);
    trees->addWidget(target, 9);
    auto *layout = new QVBoxLayout(this);
    layout->setContentsMargins({});
    layout->setSpacing(0);
    layout->addWidget(m_filters);
    layout->addLayout(trees, 1);
    layout->addWidget(m_line);

    const auto inBoth = [this](void (KeyView::*act)()) {
        return [this, act] {
            for (KeyView *keys : m_views)
                (keys->*act)();
        };
    };
    m_viewActions = {
        makeAction(
            this, tr("&Search"), QKeySequence::Find, [this] { m_filters->focusSearch(); }, "search"),
        makeAction(this, tr("Go to &Other Tree"), Qt::Key_F6,
                   [this] {
                       const KeyView &first = view(Side::Source);
                       KeyView &other =
                           view(first.hasFocus() || !first.isVisibleTo(this) ? Side::Target : Side::Source);
                       if (other.isVisibleTo(this))
                           other.setFocus(Qt::ShortcutFocusReason);
                   }),
        m_next,
        m_previous,
        makeSeparator(this),
        m_filters->foldAction(),
        makeAction(this, tr("&Expand Groups"), Qt::CTRL | Qt::Key_BracketRight, inBoth(&KeyView::expandMost)),
        makeAction(this, tr("&Collapse Groups"), Qt::CTRL | Qt::Key_BracketLeft,
                   inBoth(&KeyView::collapseEverything))};

    for (const Side side : {Side::Source, Side::Target}) {
        KeyView *keys = &view(side);
        connect(keys, &KeyView::picked, this, [this, side] { pick(side); });
        // A click on a row that is still selected changes no selection.
        connect(keys, &KeyView::pressed, this, [this, side] {
            if (side != m_activeSide)
                pick(side);
        });
        connect(keys, &KeyView::customContextMenuRequested, this, [this, side, keys](const QPoint &position) {
            pick(side);
            emit menuRequested(keys->viewport()->mapToGlobal(position));
        });
    }
    connect(&document, &Document::mappingChanged, this, &MapView::showMapping);
    connect(&document, &Document::textChanged, this, [this] { setNews({}); });
    connect(m_filters, &FilterBar::changed, this, &MapView::showMapping);
    connect(m_filters, &FilterBar::searchLeft, this, &MapView::leaveSearch);
}

void MapView::showMapping()
{
    const MappedPlanPtr &mapping = m_document.mapping();
    const MappedPlanPtr old = activeView().keys().mapping();
    if (mapping) {
        // A drop is meant for every layer, and an edit for the one in sight.
        if (!old || old->hasTarget() != mapping->hasTarget())
            m_filters->foldAction()->setChecked(mapping->hasTarget());
        m_filters->showCounts(*mapping);
    }
    for (KeyView *keys : m_views)
        keys->display(mapping, m_filters->filter());
    markPartners(false);
    update();
    emit currentChanged();
}

/// To the first key that was found, in the tree that was last used if that has any.
void MapView::leaveSearch()
{
    for (const Side side : {m_activeSide, opposite(m_activeSide)}) {
        KeyView &keys = view(side);
        if (!keys.isVisible() || !keys.keys().mapping() || keys.keys().shownChildren(0).empty())
            continue;
        int first = keys.keys().shownChildren(0).front();
        while (!keys.keys().shownChildren(first).empty())
            first = keys.keys().shownChildren(first).front();
        if (keys.keys().filter().narrows() || keys.currentId() == 0)
            keys.select(first);
        keys.setFocus();
        return;
    }
}

void MapView::pick(Side side)
{
    m_activeSide = side;
    setNews({});
    markPartners(true);
    emit currentChanged();
}

void MapView::markPartners(bool scrollsThere)
{
    constexpr std::size_t mostPartners = 64;
    std::vector<int> partners;
    if (const int id = activeView().currentId(); id > 0) {
        const auto links = activeView().keys().mapped().linksOf(id);
        for (const MappedSide::Link &link : links.first(std::min(links.size(), mostPartners)))
            partners.push_back(link.other);
    }
    using enum KeyView::Reveal;
    activeView().markPartners({}, Nothing);
    view(opposite(m_activeSide))
        .markPartners(partners, !scrollsThere || partners.empty() ? Nothing
                                : currentNode()->isLeaf()         ? Expand
                                                                  : Scroll);
}

const KeyNode *MapView::currentNode() const
{
    const int id = activeView().currentId();
    return id > 0 ? &activeView().keys().tree()[id] : nullptr;
}

const PlannedTensor *MapView::currentOutput() const
{
    return outputOf(activeView().currentId());
}

int MapView::inspectedId() const
{
    const int id = activeView().currentId();
    return id > 0 ? mainTensorOf(activeView().keys().tree(), id) : 0;
}

const PlannedTensor *MapView::outputOf(int id) const
{
    const KeyNode *node = id > 0 ? &activeView().keys().tree()[id] : nullptr;
    if (!node || !node->isRootTensor())
        return nullptr;
    const MappedPlan &mapping = *activeView().keys().mapping();
    if (m_activeSide == Side::Target)
        return mapping.plan.find(node->key);
    for (const MappedSide::Link &link : mapping.side(Side::Source).linksOf(id)) {
        const PlannedTensor *planned = mapping.plan.find(mapping.tree(Side::Target)[link.other].key);
        if (planned && std::ranges::count(planned->sources, node->key) > 0)
            return planned;
    }
    return nullptr;
}

std::vector<std::string> MapView::selectedKeys(Side side) const
{
    const KeyModel &model = activeView().keys();
    std::vector<int> leaves = model.leavesUnder(activeView().selectedIds());
    if (side != m_activeSide) {
        std::vector<int> partners;
        std::vector<bool> isListed(leaves.empty() ? 0 : model.mapping()->tree(side).size());
        for (const int leaf : leaves) {
            for (const MappedSide::Link &link : model.mapped().linksOf(leaf)) {
                if (!isListed[link.other])
                    partners.push_back(link.other);
                isListed[link.other] = true;
            }
        }
        leaves = std::move(partners);
    }
    std::vector<std::string> keys;
    for (const int leaf : leaves) {
        if (const KeyNode &node = model.mapping()->tree(side)[leaf]; node.section == KeyNode::Section::Root)
            keys.push_back(node.key);
    }
    return keys;
}

void MapView::reveal(Side side, std::string_view key)
{
    if (const int id = m_document.mapping() ? m_document.mapping()->tree(side).findLeaf(key) : -1; id > 0)
        revealRow(side, id);
}

void MapView::revealRow(Side side, int id)
{
    if (view(side).select(id))
        return;
    m_filters->clear();
    view(side).select(id);
}

void MapView::stepToProblem(int direction)
{
    const MappedPlanPtr mapping = m_document.mapping();
    if (!mapping)
        return;
    // One round goes through the target's rows and then the source's.
    const int targetRows = mapping->tree(Side::Target).size();
    const int rows = targetRows + mapping->tree(Side::Source).size();
    const int current = activeView().currentId();
    const int start = current == 0 ? 0 : current + (m_activeSide == Side::Source ? targetRows : 0);
    for (int step = 1; step <= rows; ++step) {
        const int place = (start + direction * step + rows) % rows;
        const Side side = place < targetRows ? Side::Target : Side::Source;
        const int id = place < targetRows ? place : place - targetRows;
        const Status status = mapping->side(side).rows[id].status;
        const bool isCountedInTarget = side == Side::Source && !mapping->side(side).linksOf(id).empty();
        if (status >= Status::Unused && mapping->tree(side)[id].isLeaf() && !isCountedInTarget &&
            view(side).keys().representative(id) == id) {
            revealRow(side, id);
            view(side).setFocus();
            return;
        }
    }
    setNews({Message::Tone::Good, tr("No key is missing, unused or mismatched.")});
}

void MapView::setDescription(const Message &message)
{
    m_description = message;
    if (!m_hasNews)
        m_line->setMessage(message);
}

void MapView::setNews(const Message &message)
{
    const bool hadNews = std::exchange(m_hasNews, !message.text.isEmpty());
    if (m_hasNews || hadNews)
        m_line->setMessage(m_hasNews ? message : m_description);
}

} // namespace tensorgraft
