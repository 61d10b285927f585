#include "core/match/shapes/hidden_orders.h"

#include "core/base/text.h"

#include <fmt/core.h>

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

/// The layout that the leaf's framework uses, whatever this tensor has.
Layout frameworkOf(const Layer &layer)
{
    return layer.main().leaf.empty() ? Layout::Unknown
                                     : vocabulary().leaves.find(layer.main().leaf)->second.layout;
}

bool hasPositionTable(const LayerTree &tree)
{
    return std::ranges::any_of(tree.layers(), [](const Layer *layer) {
        return (layer->says("position") || layer->says("relative")) && squeezed(layer->shape()).size() >= 2;
    });
}

/// The channels of the feature map that a linear layer takes flattened, or 0.
std::int64_t flattenedChannels(const LayerTree &tree, const Layer &linear)
{
    const std::int64_t inputs = linear.main().tensor->count() / linear.outputs();
    const auto divides = [&](const Layer &other) {
        return other.shape().size() > 2 && other.layout != Layout::Unknown && other.outputs() > 1 &&
               inputs > other.outputs() && inputs % other.outputs() == 0;
    };
    const Layer *previous = nullptr;
    std::int64_t channels = 0;
    bool isFed = false;
    for (const Layer *other : tree.layers()) {
        if (other->position == linear.position || other->shape().size() < 2)
            continue;
        if (other->position < linear.position)
            previous = other;
        isFed = isFed || other->outputs() == inputs;
        if (divides(*other))
            channels = std::max(channels, other->outputs());
    }
    if (tree.orderHasMeaning())
        return previous && divides(*previous) ? previous->outputs() : 0;
    return isFed ? 0 : channels;
}

} // namespace

HiddenOrders::HiddenOrders(const LayerTree &source, const LayerTree &target)
    : m_source(source), m_target(target),
      m_hasPositions(hasPositionTable(source) || hasPositionTable(target)),
      m_hasTokens(std::ranges::any_of(source.layers(), &Layer::isTable) ||
                  std::ranges::any_of(target.layers(), &Layer::isTable))
{
    for (const Vocabulary::Order &order : vocabulary().orders)
        m_orderApplies.emplace_back(order.beside.empty() || source.hasKeyWith(order.beside),
                                    order.beside.empty() || target.hasKeyWith(order.beside));
}

std::string HiddenOrders::rotaryDoubt(const Layer &from, const Layer &to) const
{
    const auto rotates = [](const Layer &layer) {
        return hasWord(layer.meaning->own, "query") || hasWord(layer.meaning->own, "key");
    };
    if (!rotates(from) && !rotates(to))
        return {};
    const std::string was = familyOf(from);
    const std::string wanted = familyOf(to);
    if (m_hasPositions || (was == wanted && !was.empty()))
        return {};
    if (!was.empty() && !wanted.empty())
        return fmt::format(
            "these names suggest the {} order of rotary embedding in the source and the {} one in "
            "the target; if so, add `rotary: {{heads: N, to: {}}}`",
            was, wanted, wanted);
    const auto sameEnding = [](std::string_view a, std::string_view b) {
        return lastSegment(a) == lastSegment(b) && lastSegment(parentOf(a)) == lastSegment(parentOf(b));
    };
    if (!m_hasTokens || sameEnding(from.numbered.skeleton, to.numbered.skeleton) || from.says("norm"))
        return {};
    return "neither model has a position table, and libraries order the rows of a rotary query or key in two "
           "ways; if these two differ, add a `rotary` op";
}

std::string HiddenOrders::doubtAbout(const Layer &from, const Layer &to) const
{
    for (std::size_t i = 0; i < m_orderApplies.size(); ++i) {
        const Vocabulary::Order &order = vocabulary().orders[i];
        const auto isNamed = [&](const Layer &layer) {
            const std::string name = lowerCase(layer.name);
            return std::ranges::any_of(segmentsOf(name),
                                       [&](auto segment) { return hasWord(order.names, segment); });
        };
        if ((m_orderApplies[i].first && isNamed(from)) != (m_orderApplies[i].second && isNamed(to)))
            return order.doubt;
    }
    for (const auto &[word, doubt] : vocabulary().crossings) {
        if (frameworkOf(from) != frameworkOf(to) && (from.says(word) || to.says(word)))
            return doubt;
    }
    return rotaryDoubt(from, to);
}

void HiddenOrders::mendFlattening(const Layer &from, const Layer &to, LayoutOps &chain) const
{
    if (from.shape().size() != 2 || to.shape().size() != 2 || chain.transposes != true ||
        from.says("attention") || from.says("mlp") || frameworkOf(from) == frameworkOf(to) ||
        frameworkOf(from) == Layout::Unknown || frameworkOf(to) == Layout::Unknown)
        return;
    const std::int64_t channels = m_target.orderHasMeaning() && to.layout == Layout::OutputsFirst
                                      ? flattenedChannels(m_target, to)
                                      : flattenedChannels(m_source, from);
    if (channels == 0)
        return;
    const char *pattern = to.layout == Layout::OutputsFirst ? "(s c) o -> o (c s)" : "o (c s) -> (s c) o";
    chain.ops = {step("rearrange", {{"pattern", pattern}, {"c", channels}})};
    chain.what = "transposed, with the inputs reordered";
    chain.doubt =
        fmt::format("it seems to read a flattened map of {} channels, which the two frameworks order "
                    "differently; if they flatten alike, use `permute: [1, 0]`",
                    channels);
}

void doubtReversedBlocks(std::vector<Pairing> &pairings)
{
    using Names = std::pair<std::string_view, std::string_view>;
    std::map<Names, std::vector<std::pair<std::int64_t, std::int64_t>>> indices;
    const auto outerBlocks = [](const Pairing &pairing) {
        const Layer &a = *pairing.from.front().front();
        const Layer &b = *pairing.to.front().front();
        return a.repeats == 0 || b.repeats == 0 ? Names()
                                                : Names(a.numbered.through(0), b.numbered.through(0));
    };
    std::map<Names, Names> blocks;
    for (const Pairing &pairing : pairings) {
        const NumberedKey &a = pairing.from.front().front()->numbered;
        const NumberedKey &b = pairing.to.front().front()->numbered;
        if (outerBlocks(pairing) == Names() || !pairing.doubt.empty())
            continue;
        indices[{a.skeleton, b.skeleton}].emplace_back(a.numbers.front(), b.numbers.front());
        blocks[{a.skeleton, b.skeleton}] = outerBlocks(pairing);
    }
    std::vector<Names> reversed;
    for (auto &[names, pairs] : indices) {
        std::ranges::sort(pairs);
        if (pairs.front().second > pairs.back().second)
            reversed.push_back(blocks[names]);
    }
    for (Pairing &pairing : pairings) {
        if (pairing.doubt.empty() && std::ranges::count(reversed, outerBlocks(pairing)) > 0)
            pairing.doubt = "the two models number these blocks in different orders";
    }
}

} // namespace tensorgraft::matching
