#include "widgets/map/linker.h"

#include "core/base/text.h"
#include "core/edit/tensor_edits.h"
#include "widgets/common/actions.h"
#include "widgets/common/plain_text.h"
#include "widgets/document/document.h"
#include "widgets/map/key_drag.h"
#include "widgets/map/key_view.h"
#include "widgets/map/map_view.h"

namespace tensorgraft {
namespace {

using Tone = Message::Tone;

LinkRequest requestFor(const KeyDrop &drop)
{
    return drop.fromSide == Side::Source ? LinkRequest{drop.dragged, drop.onto}
                                         : LinkRequest{drop.onto, drop.dragged};
}

Message messageFor(const QString &verb, const LinkRequest &request, const LinkProposal &proposal,
                   const PartOrder &parts)
{
    if (proposal.rules.empty())
        return {Tone::Error, asSentence(Linker::tr("Cannot link"), QString::fromStdString(proposal.summary))};
    QString text =
        asSentence(verb, QString::fromStdString(proposal.summary)) + describeOrder(request, parts.order);
    if (!parts.doubt.empty())
        text += ' ' + asSentence(Linker::tr("Check"), QString::fromStdString(parts.doubt));
    if (!proposal.doubts.empty())
        text += ' ' + asSentence(Linker::tr("Check"), QString::fromStdString(describe(proposal.doubts)));
    return {proposal.fits && proposal.doubts.empty() && parts.doubt.empty() ? Tone::Good : Tone::Warning,
            text};
}

} // namespace

Linker::Linker(Document &document, MapView &map, KeyDrag &drag)
    : QObject(&map), m_document(document), m_map(map), m_drag(drag),
      m_orderer(new PartOrderer(document, map)),
      m_link(makeAction(
          this, tr("&Link"), Qt::CTRL | Qt::Key_L, [this] { linkSelection(LinkScope::EveryLayer); }, "link")),
      m_linkOnly(makeAction(this, tr("Link &Only These Keys"), Qt::CTRL | Qt::SHIFT | Qt::Key_L,
                            [this] { linkSelection(LinkScope::TheseKeysOnly); })),
      m_unlink(makeAction(this, tr("&Unlink"), Qt::CTRL | Qt::Key_U, [this] { unlink(); })),
      m_ignore(makeAction(this, tr("Leave Out of the &Source"), Qt::CTRL | Qt::Key_I, [this] { ignore(); })),
      m_keep(makeAction(this, tr("&Keep the Target's"), Qt::CTRL | Qt::Key_K,
                        [this] { fill(Rule::Kind::Keep); })),
      m_initialise(makeAction(this, tr("&Initialise Afresh"), {}, [this] { fill(Rule::Kind::Init); }))
{
    m_link->setToolTip(tr("Link the keys selected in the two trees, in every layer (Ctrl+L)"));
    connect(&map, &MapView::currentChanged, this, &Linker::enableActions);
    connect(&drag, &KeyDrag::hovered, this, &Linker::preview);
    connect(&drag, &KeyDrag::left, this, [this] { m_previews.cancel(); });
    connect(&drag, &KeyDrag::dropped, this, [this](const KeyDrop &drop) {
        if (hasTarget())
            link(m_orderer->withOrder(requestFor(drop)));
    });
    enableActions();
}

bool Linker::hasTarget() const
{
    return m_document.mapping() && m_document.mapping()->hasTarget();
}

void Linker::enableActions()
{
    const auto hasSelection = [this](Side side) { return hasTarget() && m_map.view(side).currentId() > 0; };
    const Side side = m_map.activeView().keys().side();
    const bool isLinked = hasSelection(side) &&
                          !m_map.activeView().keys().mapped().linksOf(m_map.activeView().currentId()).empty();
    for (QAction *action : {m_link, m_linkOnly})
        action->setEnabled(hasSelection(Side::Source) && hasSelection(Side::Target));
    m_unlink->setEnabled(isLinked);
    m_ignore->setEnabled(isLinked || (side == Side::Source && hasSelection(side)));
    for (QAction *action : {m_keep, m_initialise})
        action->setEnabled(isLinked || (side == Side::Target && hasSelection(side)));
}

void Linker::preview(const KeyDrop &drop)
{
    if (!hasTarget())
        return;
    const LinkRequest request = m_orderer->withOrder(requestFor(drop));
    m_previews.start(
        [mapping = m_document.mapping(), request](const Context &) {
            const PartOrder parts = orderOfParts(mapping->plan, request);
            return std::pair(messageFor(tr("Link"), request, previewLink(mapping->plan, request), parts).text,
                             parts.order);
        },
        [this, side = request.to.size() > 1 ? Side::Target : Side::Source](
            const Outcome<std::pair<QString, Permutation>> &outcome) {
            m_drag.showHint(outcome.value ? outcome.value->first : outcome.error);
            // The name of the whole may state another order than the usual one.
            if (outcome.value && outcome.value->second.size() > 1)
                m_map.view(side).showOrder(outcome.value->second);
        });
}

void Linker::link(const LinkRequest &request)
{
    const auto result = std::make_shared<LinkResult>();
    m_document.edit(
        tr("Link"),
        [request, result, shown = m_document.mapping()](const PlanRequest &plan) {
            const bool isCurrent = shown && shown->request.recipe.text == plan.recipe.text;
            return (*result = addLink(plan, request, isCurrent ? &shown->plan : nullptr)).recipe;
        },
        [this, request, result](const QString &error) {
            if (!error.isEmpty())
                m_map.setNews({Tone::Error, asSentence(tr("Cannot link"), error)});
            else if (result->hasConflicts())
                ask(request, *result);
            else
                report(request, *result);
        });
}

void Linker::report(const LinkRequest &request, const LinkResult &result)
{
    Message news = messageFor(tr("Linked"), request, result.proposal, result.parts);
    if (result.parts.order.size() > 1 && !result.proposal.filled.empty())
        news.choices = m_orderer->choicesFor(result.proposal.filled.front(), !result.parts.doubt.empty());
    // The news ends when the text changes, so the step on top of the stack is still this link.
    if (result.canNarrow && m_document.undoStack().undoText() == tr("Link") &&
        m_document.mapping()->request.recipe.text != result.recipe.text) {
        news.choices.push_back({tr("Only These Keys"), [this, narrow = request]() mutable {
                                    m_document.undoStack().undo();
                                    narrow.scope = LinkScope::TheseKeysOnly;
                                    link(narrow);
                                }});
    }
    m_map.setNews(news);
}

void Linker::ask(const LinkRequest &request, const LinkResult &result)
{
    const auto again = [this, request](LinkRequest::Conflicts conflicts) {
        return [this, answered = LinkRequest{request.from, request.to, request.scope, conflicts,
                                             request.order}] { link(answered); };
    };
    Message question{Tone::Warning, {}, {{tr("Replace"), again(LinkRequest::Conflicts::Replace)}}};
    if (!result.taken.empty())
        question.text = tr("Another source already fills %1. ").arg(displayText(listSome(result.taken, 1)));
    if (!result.abandoned.empty())
        question.text += tr("This source already fills %1.").arg(displayText(listSome(result.abandoned, 1)));
    if (result.taken.empty())
        question.choices.push_back({tr("Fill Both"), again(LinkRequest::Conflicts::KeepBoth)});
    question.choices.push_back({tr("Cancel"), [this] { m_map.setNews({}); }});
    m_map.setNews(question);
}

void Linker::linkSelection(LinkScope scope)
{
    link(m_orderer->withOrder({linkableKeys(m_map, Side::Source), linkableKeys(m_map, Side::Target), scope}));
}

void Linker::unlink()
{
    m_document.edit(tr("Unlink"), [keys = m_map.selectedKeys(Side::Target)](const PlanRequest &request) {
        return removeLinks(request, keys);
    });
}

void Linker::ignore()
{
    m_document.edit(tr("Leave Out"), [keys = m_map.selectedKeys(Side::Source)](const PlanRequest &request) {
        return dropSources(request, keys);
    });
}

void Linker::fill(Rule::Kind kind)
{
    m_document.edit(kind == Rule::Kind::Keep ? tr("Keep") : tr("Initialise"),
                    [kind, keys = m_map.selectedKeys(Side::Target)](const PlanRequest &request) {
                        return fillWithout(request, kind, keys);
                    });
}

} // namespace tensorgraft
