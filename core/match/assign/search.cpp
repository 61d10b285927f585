#include "core/match/assign/search.h"

#include "core/match/assign/scoring.h"
#include "core/match/shapes/hidden_orders.h"

#include <unordered_set>

namespace tensorgraft::matching {
namespace {

/// Deeper nesting than this is not numbering.
constexpr std::size_t maxDepth = 6;

/// Where both models have one run of equal blocks and one has more, the layers of the first blocks of each.
std::optional<std::array<Layers, 2>> toSameDepth(std::array<Layers, 2> layers)
{
    std::array<std::map<std::int64_t, std::uint64_t>, 2> elements;
    for (const Side side : {Source, Target}) {
        std::erase_if(layers[side], [](const Layer *layer) { return layer->repeats == 0; });
        for (const Layer *layer : layers[side]) {
            if (layer->numbered.through(0) != layers[side].front()->numbered.through(0))
                return std::nullopt;
            elements[side][layer->numbered.numbers.front()] +=
                static_cast<std::uint64_t>(layer->main().tensor->count());
        }
    }
    const auto blocks = std::min(std::ssize(elements[Source]), std::ssize(elements[Target]));
    if (blocks == 0 || elements[Source].size() == elements[Target].size())
        return std::nullopt;
    for (const Side side : {Source, Target}) {
        const auto differs = [&](const auto &block) {
            return block.second != elements[Source].begin()->second;
        };
        if (std::ranges::any_of(elements[side], differs))
            return std::nullopt;
        const std::int64_t last = std::next(elements[side].begin(), blocks - 1)->first;
        std::erase_if(layers[side],
                      [&](const Layer *layer) { return layer->numbered.numbers.front() > last; });
    }
    return layers;
}

void addAnchors(const Pairing &pairing, Anchors &anchors)
{
    for (const Layers &from : pairing.from) {
        for (const Layers &to : pairing.to) {
            for (std::size_t i = 0; i < pairing.size(); ++i)
                anchors.emplace_back(from[i * from.size() / pairing.size()],
                                     to[i * to.size() / pairing.size()]);
        }
    }
}

} // namespace

std::vector<Pairing> searchPairings(ModelPair &models, Layers sources, Layers targets, Anchors &anchors,
                                    Needs needs, const Context &context)
{
    std::vector<Pairing> pairings;
    std::unordered_set<const Layer *> paired;
    const auto dropPaired = [&](std::array<Layers, 2> &left) {
        for (Layers &layers : left)
            std::erase_if(layers, [&](const Layer *layer) { return paired.contains(layer); });
    };
    const auto run = [&](std::array<Layers, 2> &left, std::size_t depth) {
        const auto reaches = [&](const Layer *layer) {
            return depth == 0 || layer->blanksAt(depth) > layer->blanksAt(depth - 1);
        };
        if (left[Source].empty() || left[Target].empty() ||
            (std::ranges::none_of(left[Source], reaches) && std::ranges::none_of(left[Target], reaches)))
            return;
        const std::size_t known = anchors.size();
        for (Pairing &pairing : scoreAndAssign(models, left, depth, anchors, needs, context)) {
            addAnchors(pairing, anchors);
            pairings.push_back(std::move(pairing));
        }
        for (std::size_t i = known; i < anchors.size(); ++i)
            paired.insert({anchors[i].first, anchors[i].second});
        dropPaired(left);
    };
    std::array<Layers, 2> left = {std::move(sources), std::move(targets)};
    for (std::size_t depth = maxDepth; depth > 0; --depth)
        run(left, depth);
    if (auto firstBlocks = toSameDepth(left)) {
        const std::size_t known = pairings.size();
        for (std::size_t depth = maxDepth + 1; depth-- > 0;)
            run(*firstBlocks, depth);
        for (std::size_t i = known; i < pairings.size(); ++i) {
            if (pairings[i].doubt.empty() &&
                pairings[i].from.front().front()->name != pairings[i].to.front().front()->name)
                pairings[i].doubt = "one model has more blocks than the other; the first ones are paired";
        }
        dropPaired(left);
    }
    run(left, 0);
    doubtReversedBlocks(pairings);
    return pairings;
}

} // namespace tensorgraft::matching
