#include "widgets/map/row_explainer.h"

#include "core/base/text.h"
#include "core/jobs/parts.h"
#include "widgets/common/plain_text.h"
#include "widgets/document/document.h"
#include "widgets/map/auto_matcher.h"
#include "widgets/map/key_view.h"
#include "widgets/map/link_evidence.h"
#include "widgets/map/linker.h"
#include "widgets/map/map_view.h"
#include "widgets/map/status_style.h"

namespace tensorgraft {
namespace {

using Tone = Message::Tone;

Message::Choice choiceFor(const QString &label, QAction *action)
{
    return {label, [action] { action->trigger(); }};
}

} // namespace

RowExplainer::RowExplainer(Document &document, MapView &map, Linker &linker, AutoMatcher &matcher)
    : QObject(&map), m_document(document), m_map(map), m_linker(linker), m_matcher(matcher)
{
    connect(&map, &MapView::currentChanged, this, &RowExplainer::explain);
}

void RowExplainer::setEvidence(std::shared_ptr<const LinkEvidence> evidence)
{
    if (evidence == m_evidence)
        return;
    m_evidence = std::move(evidence);
    // The map has not heard of a newer mapping until it says so.
    if (m_map.activeView().keys().mapping() == m_document.mapping())
        explain();
}

void RowExplainer::addEvidence(Message &message) const
{
    const KeyModel &model = m_map.view(Side::Target).keys();
    const PlannedTensor *planned = m_map.inspectedOutput();
    if (!m_evidence || m_evidence->mapping != model.mapping() || !planned)
        return;
    const LinkVerdict own = jobs::verdictOn(*planned, *m_evidence->mapping, m_evidence->judgement.get());
    if (!m_evidence->judgement && own.kind == Verdict::Guessed)
        return;
    // The row may stand for more than this tensor: a group's other tensors, or other layers.
    const bool isTarget = m_map.activeView().keys().side() == Side::Target;
    const int id = isTarget ? m_map.activeView().currentId() : model.tree().findLeaf(planned->key);
    const Verdict gravest =
        id > 0 ? m_evidence->ofRow(id, model.filter().folds()).value_or(own.kind) : own.kind;
    QString text = tr("Evidence: %1").arg(nameOf(gravest));
    if (gravest != own.kind)
        text += tr(", in another tensor of this row");
    else if (!own.reason.empty())
        text += "; " + displayText(own.reason);
    message.text += '\n' + text + '.';
    if (gravest == Verdict::Refuted)
        message.tone = Tone::Error;
}

void RowExplainer::explain()
{
    m_fixes.cancel();
    const KeyNode *node = m_map.currentNode();
    if (!node) {
        const bool hasTarget = m_document.mapping() && m_document.mapping()->hasTarget();
        m_map.setDescription(
            {Tone::Plain,
             hasTarget
                 ? tr("Drag a key or a group onto its partner to link them in every layer. To split or fuse, "
                      "first select the parts.")
                 : tr("Right-click a key to rename, delete, cast or export it. Open a target to map this "
                      "file "
                      "onto another model, or to compare the two.")});
        return;
    }
    const int id = m_map.activeView().currentId();
    const Status status = m_map.activeView().keys().mapped().rows[id].status;
    const MappedSide &side = m_map.activeView().keys().mapped();
    // A group of a few tensors speaks through its largest, if that has the group's status.
    const int inspected = m_map.inspectedId();
    const int leaf = inspected > 0 && side.rows[inspected].status == status ? inspected : id;
    Message message =
        (*side.tree)[leaf].isLeaf() ? explainLeaf((*side.tree)[leaf], status) : explainGroup(id);
    if (const auto &weight = (*side.tree)[leaf].weight) {
        const QString parts = QString::number(weight->parts.size());
        const QString encoding = displayText(weight->encoding);
        message.text += '\n' + (leaf != id || !node->isLeaf()
                                    ? tr("A %1 weight, stored in %2 parts.").arg(encoding, parts)
                                    : tr("It is one of %1 parts of the %2 weight %3.")
                                          .arg(parts, encoding, displayText(weight->key)));
        if (!weight->value)
            message.text +=
                ' ' + asSentence(tr("That cannot be decoded"), QString::fromStdString(weight->obstacle));
    }
    if (status != Status::Suggested && status != Status::Mismatch)
        addEvidence(message);
    const bool hasTarget = m_document.mapping()->hasTarget();
    // On a group these would also undo its links, so they are offered only where all of it is in want.
    const bool isUniform = side.rows[id].count == node->leaves;
    if (hasTarget && isUniform && status == Status::Unused)
        message.choices.push_back(choiceFor(tr("Leave Out"), m_linker.ignoreAction()));
    if (hasTarget && isUniform &&
        (status == Status::Missing || (status == Status::Mismatch && m_map.inspectedOutput()))) {
        message.choices.push_back(choiceFor(tr("Keep Target's"), m_linker.keepAction()));
        message.choices.push_back(choiceFor(tr("Initialise"), m_linker.initialiseAction()));
    }
    m_map.setDescription(message);
    if (const PlannedTensor *planned = m_map.inspectedOutput();
        planned && hasTarget && (*side.tree)[leaf].isLeaf() && status == Status::Mismatch)
        lookForFix(*planned, message);
}

Message RowExplainer::explainGroup(int id) const
{
    const MappedSide &side = m_map.activeView().keys().mapped();
    const KeyNode &group = (*side.tree)[id];
    std::array<int, statusCount> counts{};
    std::int64_t bytes = 0;
    for (int below = id; below < group.end; ++below) {
        const KeyNode &node = (*side.tree)[below];
        counts[static_cast<std::size_t>(side.rows[below].status)] += node.isLeaf() ? 1 : 0;
        bytes += node.tensor ? node.tensor->bytes() : 0;
    }
    QStringList parts{countOf(group.leaves, "key"), displayText(formatBytes(bytes))};
    for (std::size_t status = 1; status < statusCount; ++status) {
        if (counts[status] > 0)
            parts << QString::number(counts[status]) + ' ' + nameOf(static_cast<Status>(status));
    }
    return {Tone::Plain, displayText(group.kind == KeyNode::Kind::Group ? group.key : group.label) + '\n' +
                             parts.join(" · ")};
}

Message RowExplainer::explainLeaf(const KeyNode &node, Status status) const
{
    const QString key = displayText(node.key) + '\n';
    const PlannedTensor *planned = m_map.inspectedOutput();
    const bool isSource = m_map.activeView().keys().side() == Side::Source;
    switch (status) {
    case Status::Mismatch: return explainMismatch(node);
    case Status::Suggested: return explainSuggestion(node);
    case Status::Missing: return {Tone::Warning, key + tr("Nothing fills it. Drag a source key onto it.")};
    case Status::Unused: return {Tone::Warning, key + tr("It reaches no output. Drag it onto a target key.")};
    default: break;
    }
    if (planned && isSource)
        return {Tone::Plain, key + "→ " + displayText(planned->key)};
    if (planned)
        return {Tone::Plain, key + "← " + displayText(planned->expression)};
    if (status == Status::Ignored)
        return {Tone::Plain, key + tr("The recipe leaves it out.")};
    return {Tone::Plain, key + (node.tensor ? tr("It lies outside the root, where rules do not reach.")
                                            : displayText(node.valueText))};
}

Message RowExplainer::explainSuggestion(const KeyNode &node) const
{
    const bool isSource = m_map.activeView().keys().side() == Side::Source;
    for (const auto &suggestion : m_document.mapping()->suggestions) {
        for (const FoundLink &link : suggestion->links) {
            if (isSource ? std::ranges::count(link.from, node.key) == 0 : link.to != node.key)
                continue;
            return {link.isSure() ? Tone::Plain : Tone::Warning,
                    displayText(listSome(link.from) + " → " + link.to) + '\n' +
                        asSentence(link.isSure() ? tr("Suggested") : tr("Suggested with a doubt"),
                                   QString::fromStdString(link.method->reason())),
                    {{tr("Accept"), [this, suggestion] { m_matcher.accept({suggestion}); }},
                     {tr("Reject"), [this, suggestion] { m_matcher.reject({suggestion}); }}}};
        }
    }
    return {};
}

Message RowExplainer::explainMismatch(const KeyNode &node) const
{
    const PlannedTensor *planned = m_map.inspectedOutput();
    const bool isSource = m_map.activeView().keys().side() == Side::Source;
    for (const Diagnostic &problem : m_document.mapping()->diagnostics) {
        if ((planned && problem.key == planned->key) ||
            (isSource ? problem.sourceKey : problem.key) == node.key)
            return {Tone::Error, displayText(problem.message)};
    }
    return {Tone::Error,
            displayText(node.key) + '\n' + tr("Another tensor that is made of it has a problem.")};
}

void RowExplainer::lookForFix(const PlannedTensor &planned, const Message &message)
{
    const MappedPlan &mapping = *m_document.mapping();
    const int source =
        planned.sources.empty() ? -1 : mapping.tree(Side::Source).findLeaf(planned.sources.front());
    // One part of a split cannot be linked anew by itself.
    if (source < 0 || mapping.side(Side::Source).linksOf(source).size() != 1)
        return;
    const LinkRequest request{planned.sources, {planned.key}};
    m_fixes.start([request, mapping = m_document.mapping()](
                      const Context &) { return previewLink(mapping->plan, request); },
                  [this, request, offer = message](const Outcome<LinkProposal> &outcome) mutable {
                      if (!outcome.value || outcome.value->rules.empty() || !outcome.value->fits)
                          return;
                      offer.text +=
                          '\n' + asSentence(tr("Fix"), QString::fromStdString(outcome.value->summary));
                      offer.choices = {{tr("Fix"), [this, request] { m_linker.link(request); }}};
                      m_map.setDescription(offer);
                  });
}

} // namespace tensorgraft
