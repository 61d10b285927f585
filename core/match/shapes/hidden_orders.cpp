#include "core/match/shapes/hidden_orders.h"

#include "core/base/text.h"

#include <fmt/core.h>

#include <numeric>

namespace tensorgraft::matching {
namespace {

std::string familyOf(const Layer &layer)
{
    std::string name = layer.name;
    std::ranges::replace(name, '/', '.');
    for (const auto &[family, endings] : vocabulary().rotary) {
        if (std::ranges::any_of(
                endings, [&](const std::string &ending) { return ('.' + name).ends_with('.' + ending); }))
            return family;
    }
    return {};
}

bool hasPositionTable(const LayerTree &tree)
{
    return std::ranges::any_of(tree.layers(), [](const Layer *layer) {
        return (layer->says("position") || layer->says("relative")) && squeezed(layer->shape()).size() >= 2;
    });
}

bool isNamed(const Layer &layer, const Words &names)
{
    const std::string name = lowerCase(layer.name);
    return std::ranges::any_of(segmentsOf(name), [&](auto segment) { return hasWord(names, segment); });
}

} // namespace

HiddenOrders::HiddenOrders(const ModelPair &models)
    : m_hasPositions(hasPositionTable(models.source) || hasPositionTable(models.target)),
      m_hasTokens(std::ranges::any_of(models.source.layers(), &Layer::isTable) ||
                  std::ranges::any_of(models.target.layers(), &Layer::isTable))
{
    for (const Vocabulary::Order &order : vocabulary().orders)
        m_orderApplies.push_back({order.beside.empty() || models.source.hasKeyWith(order.beside),
                                  order.beside.empty() || models.target.hasKeyWith(order.beside)});
}

std::optional<Doubt> HiddenOrders::rotaryDoubt(const LinkView &link) const
{
    const Layer &from = link.first(Source);
    const Layer &to = link.first(Target);
    if (m_hasPositions || (std::ranges::none_of(from.meaning->own, isRotated) &&
                           std::ranges::none_of(to.meaning->own, isRotated)))
        return std::nullopt;
    const std::string was = familyOf(from);
    const std::string wanted = familyOf(to);
    const bool bothKnown = !was.empty() && !wanted.empty();
    const auto sameEnding = [](std::string_view a, std::string_view b) {
        return lastSegment(a) == lastSegment(b) && lastSegment(parentOf(a)) == lastSegment(parentOf(b));
    };
    if (bothKnown
            ? was == wanted
            : !m_hasTokens || sameEnding(from.numbered.skeleton, to.numbered.skeleton) || from.says("norm"))
        return std::nullopt;
    Doubt doubt{
        Doubt::Kind::ElementOrder,
        bothKnown
            ? fmt::format("these names suggest the {} order of rotary embedding in the source and the {} "
                          "one in the target; if so, add `rotary: {{heads: N, to: {}}}`",
                          was, wanted, wanted)
            : "neither model has a position table, and libraries order the rows of a rotary query or "
              "key in two ways; if these two differ, add a `rotary` op"};
    Words orders;
    for (const auto &family : vocabulary().rotary) {
        if (wanted.empty() ? family.first != was : family.first == wanted)
            orders.push_back(family.first);
    }
    if (const auto outputs = link.outputs(projectionsOf(projectionsOf(from).empty() ? to : from)))
        doubt.alternatives = rotated(link.ops(), outputs->seam, outputs->sizes, outputs->rotates, orders);
    return doubt;
}

Doubts HiddenOrders::doubtsAbout(const LinkView &link) const
{
    const Steps &ops = link.ops();
    const Layer &from = link.first(Source);
    const Layer &to = link.first(Target);
    Doubts doubts;
    for (std::size_t i = 0; i < m_orderApplies.size(); ++i) {
        const Vocabulary::Order &order = vocabulary().orders[i];
        const bool inSource = m_orderApplies[i][Source] && isNamed(from, order.names);
        if (inSource == (m_orderApplies[i][Target] && isNamed(to, order.names)))
            continue;
        Doubt &doubt = doubts.emplace_back(Doubt{Doubt::Kind::ElementOrder, order.doubt});
        if (const auto outputs = link.outputsAt(inSource ? Source : Target, Words(order.parts.size())))
            doubt.alternatives = regrouped(ops, outputs->seam, outputs->sizes, inSource, order);
    }
    for (const auto &[word, crossing] : vocabulary().crossings) {
        if (from.usualLayout() == to.usualLayout() || !(from.says(word) || to.says(word)))
            continue;
        Doubt &doubt = doubts.emplace_back(Doubt{Doubt::Kind::ElementOrder, crossing.doubt});
        if (const auto outputs = link.outputs({}))
            doubt.alternatives =
                withBlocksSwapped(ops, outputs->seam,
                                  std::reduce(outputs->sizes.begin(), outputs->sizes.end()), crossing.gates);
    }
    if (auto doubt = rotaryDoubt(link))
        doubts.push_back(std::move(*doubt));
    return doubts;
}

} // namespace tensorgraft::matching
