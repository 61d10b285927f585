#include "core/match/shapes/hidden_orders.h"

#include "core/base/text.h"
#include "core/match/shapes/element_orders.h"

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

bool isRotated(const std::string &word)
{
    return word == "query" || word == "key";
}

/// Which of query, key and value a layer holds, in its order.
Words projectionsOf(const Layer &layer)
{
    Words words = layer.meaning->own;
    std::erase_if(words, [](const std::string &word) { return !isRotated(word) && word != "value"; });
    return words;
}

/// Empty where the layout does not tell it, as in a per-head kernel.
std::optional<std::size_t> outputAxisOf(const Tensor &tensor, Layout layout)
{
    if (tensor.count() == 0 || tensor.rank() == 0)
        return std::nullopt;
    if (tensor.rank() == 1 || layout == Layout::OutputsFirst)
        return 0;
    return layout == Layout::OutputsLast && tensor.rank() != 3 ? std::optional(tensor.rank() - 1)
                                                               : std::nullopt;
}

/// The sizes of so many projections in one layer. Grouped queries are as wide as their inputs.
Numbers sizesWithin(const Layer &layer, std::int64_t count)
{
    const std::int64_t outputs = layer.outputs();
    const std::int64_t inputs = layer.main().tensor->count() / outputs;
    const std::int64_t keys = (outputs - inputs) / 2;
    if (count == 3 && keys > 0 && inputs + 2 * keys == outputs && inputs % keys == 0)
        return {inputs, keys, keys};
    return outputs % count == 0 ? Numbers(count, outputs / count) : Numbers{outputs};
}

} // namespace

/// Works out where a link's chain can take another step.
class HiddenOrders::Link {
public:
    /// The stretches of the output axis, and where the chain has them in one tensor.
    struct Outputs {
        Seam seam;
        Numbers sizes;
        std::vector<bool> rotates;
    };

    Link(const Pairing &pairing, std::size_t instance, const RolePair &pair, const Steps &ops)
        : m_pairing(pairing), m_instance(instance), m_pair(pair), m_ops(ops)
    {
    }

    const Layer &first(Side side) const { return m_pairing.firstAt(side); }
    const Steps &ops() const { return m_ops; }

    /// As that end has them. A layer whose name says nothing is taken to hold the `assumed` projections.
    std::optional<Outputs> outputsAt(Side side, const Words &assumed) const;
    /// At whichever end shows them.
    std::optional<Outputs> outputs(const Words &assumed) const
    {
        const auto found = outputsAt(Source, assumed);
        return found ? found : outputsAt(Target, assumed);
    }
    Alternatives otherKernels() const;

private:
    Layers layersAt(Side side) const
    {
        return side == Source ? m_pairing.sourcesAt(m_instance) : m_pairing.targetsAt(m_instance);
    }
    bool isStacked(Side side) const { return m_pairing.partsAt(side).front().size() < m_pairing.size(); }
    std::optional<Seam> seamAt(Side side) const;

    const Pairing &m_pairing;
    std::size_t m_instance;
    const RolePair &m_pair;
    const Steps &m_ops;
};

std::optional<Seam> HiddenOrders::Link::seamAt(Side side) const
{
    if (m_pairing.partsAt(side).size() > 1)
        return std::nullopt;
    const auto cut = std::ranges::find(m_ops, side == Source ? "split" : "concat", &OpStep::name);
    if (cut != m_ops.end())
        return Seam{static_cast<std::size_t>(cut - m_ops.begin() + (side == Source ? 0 : 1)),
                    static_cast<std::size_t>(cut->arguments.at("dim").asInteger())};
    const auto axis = outputAxisOf(*(side == Source ? m_pair.from : m_pair.to).front()->tensor,
                                   layersAt(side).front()->layout);
    if (!axis || isStacked(side))
        return std::nullopt;
    return Seam{side == Source ? 0 : m_ops.size(), *axis};
}

std::optional<HiddenOrders::Link::Outputs> HiddenOrders::Link::outputsAt(Side side,
                                                                         const Words &assumed) const
{
    const std::optional<Seam> seam = seamAt(side);
    const Side other = side == Source ? Target : Source;
    const Side finer = m_pairing.partsAt(other).size() > 1 ? other : side;
    if (!seam || isStacked(finer))
        return std::nullopt;
    Outputs outputs{*seam};
    const Layers layers = layersAt(finer);
    for (const Layer *layer : layers) {
        if (!outputAxisOf(*layer->main().tensor, layer->layout))
            return std::nullopt;
        Words words = projectionsOf(*layer);
        if (words.empty())
            words = layers.size() == 1 && !assumed.empty() ? assumed : Words{""};
        const Numbers sizes = sizesWithin(*layer, std::ssize(words));
        if (sizes.size() != words.size())
            return std::nullopt;
        outputs.sizes.insert(outputs.sizes.end(), sizes.begin(), sizes.end());
        std::ranges::transform(words, std::back_inserter(outputs.rotates), isRotated);
    }
    return outputs;
}

/// The two likeliest orders of the axes, each with the kernel flipped and not.
Alternatives HiddenOrders::Link::otherKernels() const
{
    Alternatives found;
    const Shape &shape = m_pair.to.front()->tensor->shape();
    for (std::size_t i = 0; i < std::min<std::size_t>(m_pair.chains->size(), 2); ++i) {
        const Steps &ops = (*m_pair.chains)[i].ops;
        if (!sameSteps(ops, m_ops))
            found.push_back({.ops = ops});
        if (!isStacked(Target))
            std::ranges::move(flipped(ops, shape, first(Target).layout), std::back_inserter(found));
    }
    return found;
}

HiddenOrders::HiddenOrders(const ModelPair &models)
    : m_hasPositions(hasPositionTable(models.source) || hasPositionTable(models.target)),
      m_hasTokens(std::ranges::any_of(models.source.layers(), &Layer::isTable) ||
                  std::ranges::any_of(models.target.layers(), &Layer::isTable))
{
    for (const Vocabulary::Order &order : vocabulary().orders)
        m_orderApplies.push_back({order.beside.empty() || models.source.hasKeyWith(order.beside),
                                  order.beside.empty() || models.target.hasKeyWith(order.beside)});
}

std::optional<Doubt> HiddenOrders::rotaryDoubt(const Link &link) const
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

Doubts HiddenOrders::doubtsAbout(const Pairing &pairing, std::size_t instance, const RolePair &pair,
                                 const Steps &ops) const
{
    const Link link(pairing, instance, pair, ops);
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
        if (crossing.gates.empty())
            doubt.alternatives = link.otherKernels();
        else if (const auto outputs = link.outputs({}))
            doubt.alternatives =
                withBlocksSwapped(ops, outputs->seam,
                                  std::reduce(outputs->sizes.begin(), outputs->sizes.end()), crossing.gates);
    }
    if (auto doubt = rotaryDoubt(link))
        doubts.push_back(std::move(*doubt));
    return doubts;
}

} // namespace tensorgraft::matching
