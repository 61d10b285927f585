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

/// The name up to the last segment that has the word; empty without one.
std::string_view moduleSaying(const Layer &layer, const std::string &word)
{
    std::string_view name = layer.name;
    while (!name.empty() && !hasWord(vocabulary().wordsOfSegment(lastSegment(name)), word))
        name = parentOf(name);
    return name;
}

/// The size of the state, if this could be a cell's kernel for it, with one, three or four gates.
std::optional<std::int64_t> stateSizeOf(const Layer &layer)
{
    const Shape &shape = layer.shape();
    if (shape.size() != 2)
        return std::nullopt;
    const auto [state, gates] = std::minmax(shape[0], shape[1]);
    const bool fits =
        gates == state || ((gates == 3 * state || gates == 4 * state) && gates == layer.outputs());
    return fits && state > 0 ? std::optional(state) : std::nullopt;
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
    for (const Side side : {Source, Target}) {
        for (const Layer *layer : models.tree(side).layers()) {
            const auto isCrossing = [&](const auto &crossing) { return layer->says(crossing.first); };
            const std::optional<std::int64_t> state = stateSizeOf(*layer);
            if (!state || std::ranges::none_of(vocabulary().crossings, isCrossing))
                continue;
            for (std::string_view name = parentOf(layer->name); !name.empty(); name = parentOf(name))
                m_stateSizes[side][name].insert(*state);
        }
    }
}

bool HiddenOrders::mayHoldGates(const Layer &layer, Side side, const std::string &word) const
{
    if (!layer.says(word))
        return false;
    const std::string_view module = moduleSaying(layer, word);
    if (module == layer.name ||
        (layer.layout == Layout::Unknown && layer.shape().size() > 1 && !layer.isTable))
        return true;
    // A whole network may be named after its cells, and then has other layers too.
    const std::int64_t outputs = layer.outputs();
    const auto states = m_stateSizes[side].find(module);
    if (layer.isTable || hasWord(layer.meaning->own, "head"))
        return false;
    if (states == m_stateSizes[side].end())
        return outputs % 2 == 0 || outputs % 3 == 0;
    return std::ranges::any_of(states->second,
                               [&](std::int64_t state) { return outputs > state && outputs % state == 0; });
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
        if (from.usualLayout() == to.usualLayout() ||
            !(mayHoldGates(from, Source, word) || mayHoldGates(to, Target, word)))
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
