#include "core/match/shapes/fused_blocks.h"

#include "core/base/text.h"

#include <set>

namespace tensorgraft::matching {
namespace {

/// The inputs and outputs of a linear layer or a pointwise convolution, or of each expert in a stack.
using Sizes = std::pair<std::int64_t, std::int64_t>;

/// Both readings, where no layout tells.
std::vector<Sizes> sizesOf(const Layer &layer)
{
    Shape shape = squeezed(layer.shape());
    const bool isStack = shape.size() == 3 && layer.says("expert");
    if (isStack)
        shape.erase(shape.begin());
    if (shape.size() != 2 || layer.isTable || layer.says("depthwise"))
        return {};
    const Sizes last = {shape[0], shape[1]};
    const Sizes first = {shape[1], shape[0]};
    if (isStack || layer.layout == Layout::Unknown)
        return {first, last};
    return {layer.layout == Layout::OutputsLast ? last : first};
}

/// Without the segments that are only a number, or a wrapper's `proj` inside one.
std::string_view moduleOf(const Layer &layer)
{
    const std::string_view parent = parentOf(layer.name);
    const bool isWrapped =
        layer.repeats > 0 && parseInteger(lastSegment(parent)) && layer.says("mlp") &&
        hasWord(vocabulary().wordsOfSegment(lastSegment(parentOf(parentOf(parent)))), "mlp");
    return isWrapped ? parentOf(parent) : parent;
}

std::unordered_set<std::string_view> gatedIn(const LayerTree &tree)
{
    struct Module {
        std::set<Sizes> sizes;
        std::set<std::int64_t> inputs;
    };
    std::unordered_map<std::string_view, Module> modules;
    for (const Layer *layer : tree.layers()) {
        const std::vector<Sizes> readings = sizesOf(*layer);
        for (const Sizes &sizes : readings) {
            Module &module = modules[moduleOf(*layer)];
            module.sizes.insert(sizes);
            if (readings.size() == 1)
                module.inputs.insert(sizes.first);
        }
    }
    std::unordered_set<std::string_view> gated;
    for (const Layer *layer : tree.layers()) {
        for (const auto &[inputs, outputs] : sizesOf(*layer)) {
            const Module &module = modules[moduleOf(*layer)];
            // Outside an MLP, one that hardly widens may hold keys and values, or end a bottleneck.
            const bool expands = layer->says("mlp") || layer->says("expert") || outputs / 2 > inputs;
            if (expands && outputs % 2 == 0 && module.sizes.contains({outputs / 2, inputs}) &&
                (outputs == inputs || !module.inputs.contains(outputs)) && projectionsOf(*layer).empty())
                gated.insert(layer->main().key);
        }
    }
    return gated;
}

/// The end of a name, without numbers that stand alone: its last segment with words, and if those are all
/// generic, the one before it too.
Words endOf(const Layer &layer)
{
    const std::vector<std::string_view> segments = segmentsOf(layer.name);
    Words pieces;
    int taken = 0;
    for (std::size_t i = segments.size(); i-- > 0 && taken < 2;) {
        const Words words = vocabulary().wordsOfSegment(segments[i]);
        const Words own = piecesOf(segments[i]);
        pieces.insert(pieces.begin(), own.begin(), own.end());
        if (!words.empty())
            taken += std::ranges::all_of(words,
                                         [](const auto &word) { return hasWord(vocabulary().generic, word); })
                         ? 1
                         : 2;
    }
    std::erase_if(pieces, [](const std::string &piece) { return parseInteger(piece).has_value(); });
    return pieces;
}

/// Whether a few pieces in a row spell one of the names, but for a number at the end.
bool spells(const Words &pieces, const Words &names)
{
    for (std::size_t first = 0; first < pieces.size(); ++first) {
        std::string text;
        for (std::size_t i = first; i < std::min(first + 3, pieces.size()); ++i) {
            text += pieces[i];
            if (hasWord(names, text.substr(0, text.find_last_not_of("0123456789") + 1)))
                return true;
        }
    }
    return false;
}

bool isMatrixInNorm(const Layer &layer)
{
    const std::vector<Words> &words = layer.meaning->bySegment;
    // A layer that has a norm fused before it has that word, but no other.
    return layer.shape().size() == 2 && words.size() > 1 && hasWord(words[words.size() - 2], "norm") &&
           words.back() == Words{"linear"};
}

/// One whose outputs a norm beside it takes is an ordinary layer, in a module that is named after both.
std::unordered_set<std::string_view> matricesInNorms(const LayerTree &tree)
{
    std::set<std::pair<std::string_view, std::int64_t>> norms;
    for (const Layer *layer : tree.layers()) {
        if (layer->shape().size() == 1)
            norms.emplace(parentOf(layer->name), layer->outputs());
    }
    std::unordered_set<std::string_view> matrices;
    for (const Layer *layer : tree.layers()) {
        if (isMatrixInNorm(*layer) && !norms.contains({parentOf(layer->name), layer->outputs()}))
            matrices.insert(layer->main().key);
    }
    return matrices;
}

/// All the parts in the order in which the words have them; empty when they lack one.
Words orderIn(Words words, const Words &parts)
{
    std::erase_if(words, [&](const std::string &word) { return !hasWord(parts, word); });
    return std::ranges::is_permutation(words, parts) ? words : Words();
}

/// Puts the blocks in the target's order, where they are equal.
void reorder(const LinkView &link, const Words &from, const Words &to, LayoutOps &chain)
{
    Numbers order;
    for (const std::string &part : to)
        order.push_back(std::ranges::find(from, part) - from.begin());
    const std::vector<Seam> seams = link.seamsFor(std::ssize(order));
    Doubt doubt{Doubt::Kind::PartOrder, "the names list its parts in different orders"};
    for (const Seam seam : seams)
        std::ranges::move(withBlocksSwapped(link.ops(), seam, std::ssize(order), {order}),
                          std::back_inserter(doubt.alternatives));
    if (seams.size() == 1) {
        std::swap(chain.ops, doubt.alternatives.front().ops);
        chain.what += chain.what.empty() ? "blocks swapped" : ", blocks swapped";
        doubt.text += ", and are followed";
    }
    chain.doubts.push_back(std::move(doubt));
}

} // namespace

FusedBlocks::FusedBlocks(const ModelPair &models)
    : m_gated{gatedIn(models.source), gatedIn(models.target)},
      m_inNorms{matricesInNorms(models.source), matricesInNorms(models.target)}
{
}

const Conventions::Blocks *FusedBlocks::blocksOf(const LinkView &link) const
{
    for (const Side side : {Source, Target}) {
        const Layer &layer = link.first(side);
        if (squeezed(layer.shape()).size() < 2 || layer.isTable)
            continue;
        const Words pieces = endOf(layer);
        for (const Conventions::Blocks &blocks : conventions().blocks) {
            if (spells(pieces, blocks.names) ||
                (blocks.isInNorm && m_inNorms[side].contains(layer.main().key)) ||
                (blocks.isGated && m_gated[side].contains(layer.main().key)))
                return &blocks;
        }
    }
    return nullptr;
}

Alternatives FusedBlocks::otherOrders(const LinkView &link, const Conventions::Blocks &blocks)
{
    // The likeliest blocks are as wide as the inputs.
    const Shape shape = squeezed(link.first(Source).shape());
    std::vector<Numbers> orders = blocks.orders;
    std::ranges::stable_partition(orders, [&](const Numbers &order) {
        return shape.size() == 2 && std::ranges::min(shape) * std::ssize(order) == std::ranges::max(shape);
    });
    Alternatives found;
    for (const Numbers &order : orders) {
        for (const Seam seam : link.seamsFor(std::ssize(order)))
            std::ranges::move(withBlocksSwapped(link.ops(), seam, std::ssize(order), {order}),
                              std::back_inserter(found));
    }
    for (const Seam seam : blocks.isGated ? link.seamsFor(2) : std::vector<Seam>()) {
        for (const bool gathers : {true, false})
            found.push_back(
                withSteps(link.ops(), seam, {regroupingStep(seam.axis, gathers, {{"d", 1}, {"n", 2}})}));
    }
    return found;
}

void FusedBlocks::mend(const LinkView &link, LayoutOps &chain) const
{
    const Layer &from = link.first(Source);
    const Layer &to = link.first(Target);
    if (from.numbered.skeleton == to.numbered.skeleton)
        return;
    const Words projections = projectionsOf(from);
    if (projections.size() > 1) {
        const Words wanted = orderIn(projectionsOf(to), projections);
        if (!wanted.empty() && wanted != projections)
            reorder(link, projections, wanted, chain);
        return;
    }
    const Conventions::Blocks *blocks = blocksOf(link);
    if (!blocks || joinText(endOf(from), "") == joinText(endOf(to), ""))
        return;
    const Words was = orderIn(endOf(from), blocks->parts);
    const Words wanted = orderIn(endOf(to), blocks->parts);
    if (!was.empty() && was == wanted)
        return;
    if (!was.empty() && !wanted.empty() && blocks->isGated)
        reorder(link, was, wanted, chain);
    else if (Alternatives others = otherOrders(link, *blocks); !others.empty())
        chain.doubts.push_back({Doubt::Kind::PartOrder, blocks->doubt, std::move(others)});
}

} // namespace tensorgraft::matching
