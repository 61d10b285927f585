#include "core/match/assign/search.h"

#include "core/match/assign/block_order.h"

#include <unordered_set>

namespace tensorgraft::matching {
namespace {

/// Deeper nesting than this is not numbering.
constexpr std::size_t maxDepth = 6;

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

std::vector<Pairing> searchPairings(ModelPair &models, LayoutFinder &layouts, std::array<Layers, 2> layers,
                                    Anchors &anchors, Needs needs, const Context &context)
{
    std::vector<Pairing> pairings;
    std::unordered_set<const Layer *> paired;
    const auto dropPaired = [&](std::array<Layers, 2> &left) {
        for (Layers &side : left)
            std::erase_if(side, [&](const Layer *layer) { return paired.contains(layer); });
    };
    const auto run = [&](std::array<Layers, 2> &left, std::size_t depth) {
        const auto reaches = [&](const Layer *layer) {
            return depth == 0 || layer->blanksAt(depth) > layer->blanksAt(depth - 1);
        };
        if (left[Source].empty() || left[Target].empty() ||
            (std::ranges::none_of(left[Source], reaches) && std::ranges::none_of(left[Target], reaches)))
            return;
        const std::size_t known = anchors.size();
        for (Pairing &pairing : scoreAndAssign(models, layouts, left, depth, anchors, needs, context)) {
            context.throwIfStopped();
            addAnchors(pairing, anchors);
            pairings.push_back(std::move(pairing));
        }
        for (std::size_t i = known; i < anchors.size(); ++i)
            paired.insert({anchors[i].first, anchors[i].second});
        dropPaired(left);
    };
    for (std::size_t depth = maxDepth; depth > 0; --depth)
        run(layers, depth);
    if (auto firstBlocks = toSameDepth(layers)) {
        const std::size_t known = pairings.size();
        for (std::size_t depth = maxDepth + 1; depth-- > 0;)
            run(*firstBlocks, depth);
        doubtFirstBlocks(std::span(pairings).subspan(known), layers, context);
        dropPaired(layers);
    }
    run(layers, 0);
    doubtReversedBlocks(pairings, context);
    doubtNumbering(pairings, context);
    return pairings;
}

} // namespace tensorgraft::matching
