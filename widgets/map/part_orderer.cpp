#include "widgets/map/part_orderer.h"

#include "core/base/text.h"
#include "widgets/common/actions.h"
#include "widgets/common/plain_text.h"
#include "widgets/document/document.h"
#include "widgets/map/key_drag.h"
#include "widgets/map/key_view.h"
#include "widgets/map/map_view.h"
#include "widgets/map/order_dialog.h"

#include <numeric>

namespace tensorgraft {
namespace {

QString listed(const std::vector<std::string> &parts, const Permutation &order)
{
    return displayText(listSome(inOrder(namesOfParts(parts), order), 6));
}

} // namespace

QString describeOrder(const LinkRequest &request, const Permutation &order)
{
    return order.size() < 2 ? QString()
                            : PartOrderer::tr(" In order: %1.")
                                  .arg(listed(request.to.size() > 1 ? request.to : request.from, order));
}

PartOrderer::PartOrderer(Document &document, MapView &map)
    : QObject(&map), m_document(document), m_map(map),
      m_action(makeAction(this, tr("O&rder of Parts…"), {}, [this] {
          if (hasLooseParts())
              askAboutSelection();
          else
              askAboutRule(ruleWithParts(m_map.inspectedOutput()));
      }))
{
    connect(&map, &MapView::currentChanged, this, &PartOrderer::followSelection);
    m_action->setEnabled(false);
}

LinkRequest PartOrderer::withOrder(LinkRequest request) const
{
    request.order = m_map.view(request.to.size() > 1 ? Side::Target : Side::Source).orderOfSelection();
    return request;
}

bool PartOrderer::hasLooseParts() const
{
    const KeyView &view = m_map.activeView();
    const auto isLoose = [&](int id) { return view.keys().mapped().linksOf(id).empty(); };
    const std::vector<int> parts = view.selectedParts();
    return !parts.empty() && std::ranges::all_of(parts, isLoose);
}

int PartOrderer::ruleWithParts(const PlannedTensor *output) const
{
    const bool hasParts = output && output->rule >= 0 &&
                          !partsOf(m_document.mapping()->request.recipe.rules[output->rule]).empty();
    return hasParts ? output->rule : -1;
}

void PartOrderer::followSelection()
{
    m_action->setEnabled(hasLooseParts() || ruleWithParts(m_map.inspectedOutput()) >= 0);
    const Side side = m_map.view(Side::Target).selectedParts().empty() ? Side::Source : Side::Target;
    if (m_map.view(side).selectedParts().empty()) {
        m_runner.cancel();
        return;
    }
    const LinkRequest request =
        withOrder({linkableKeys(m_map, Side::Source), linkableKeys(m_map, Side::Target)});
    m_runner.start([mapping = m_document.mapping(),
                    request](const Context &) { return orderOfParts(mapping->plan, request).order; },
                   [this, side, request](const Outcome<Permutation> &outcome) {
                       if (!outcome.value)
                           return;
                       m_map.view(side).showOrder(*outcome.value);
                       if (&m_map.view(side) == &m_map.activeView() && hasLooseParts() && !m_map.hasNews()) {
                           m_map.setNews({Message::Tone::Plain,
                                          (side == Side::Source ? tr("Drag these onto a key to join them.")
                                                                : tr("Drag a key onto these to split it.")) +
                                              describeOrder(request, *outcome.value),
                                          {{tr("Change Order…"), [this] { askAboutSelection(); }}}});
                       }
                   });
}

void PartOrderer::askAboutSelection()
{
    if (!hasLooseParts())
        return;
    KeyView &view = m_map.activeView();
    const Permutation shown = view.shownOrder();
    const auto state = [&view, shown, selected = view.selectedIds()](const Permutation &order) {
        if (view.selectedIds() == selected)
            view.stateOrder(inOrder(shown, order));
    };
    (new OrderDialog(inOrder(linkableKeys(m_map, view.keys().side()), shown), state, &m_map))->open();
}

void PartOrderer::askAboutRule(int rule)
{
    if (rule >= 0) {
        (new OrderDialog(
             partsOf(m_document.mapping()->request.recipe.rules[rule]),
             [this, rule](const Permutation &order) { reorder(rule, order); }, &m_map))
            ->open();
    }
}

void PartOrderer::reorder(int rule, const Permutation &order)
{
    const Recipe &shown = m_document.mapping()->request.recipe;
    if (rule >= std::ssize(shown.rules))
        return;
    const std::vector<std::string> parts = partsOf(shown.rules[rule]);
    m_document.edit(
        tr("Order Parts"),
        [rule, order, parts](const PlanRequest &request) {
            if (rule >= std::ssize(request.recipe.rules) || partsOf(request.recipe.rules[rule]) != parts)
                throw Error("the rules changed meanwhile");
            return reorderParts(request.recipe, rule, order);
        },
        [this, order, parts](const QString &error) {
            m_map.setNews(
                error.isEmpty()
                    ? Message{Message::Tone::Good, tr("In order: %1.").arg(listed(parts, order))}
                    : Message{Message::Tone::Error, asSentence(tr("Cannot change the order"), error)});
        });
}

std::vector<Message::Choice> PartOrderer::choicesFor(const std::string &targetKey, bool isInDoubt)
{
    const auto rule = [this, targetKey] { return ruleWithParts(m_document.mapping()->plan.find(targetKey)); };
    std::vector<Message::Choice> choices = {{tr("Change Order…"), [this, rule] { askAboutRule(rule()); }}};
    if (isInDoubt) {
        choices.push_back({tr("The Order Is Right"), [this, rule] {
                               if (rule() < 0)
                                   return;
                               Permutation same(
                                   partsOf(m_document.mapping()->request.recipe.rules[rule()]).size());
                               std::iota(same.begin(), same.end(), 0);
                               reorder(rule(), same);
                           }});
    }
    return choices;
}

} // namespace tensorgraft
