#include "core/match/shapes/sibling_layouts.h"

#include "core/match/shapes/graph_entries.h"

namespace tensorgraft::matching {
namespace {

bool isSquare(const std::vector<LayoutOps> &chains)
{
    return std::ranges::any_of(chains, [&](const LayoutOps &chain) {
        return chain.transposes && chains.front().transposes && chain.transposes != chains.front().transposes;
    });
}

/// Bare parameters outside any block have nothing to do with each other.
bool isMatrix(const Layer &from, const Layer &to)
{
    const bool bare = from.main().leaf.empty() || to.main().leaf.empty();
    return !from.isTable && !to.isTable && (!bare || from.repeats > 0) &&
           (from.shape().size() == 2 || to.shape().size() == 2) && from.shape().size() < 4 &&
           to.shape().size() < 4;
}

} // namespace

SiblingLayouts::SiblingLayouts(const ModelPair &models, LayoutFinder &layouts,
                               const std::vector<Pairing> &pairings, const TensorLinks &known,
                               const Context &context)
{
    const auto observeInstance = [&](const Pairing &pairing, std::size_t instance) {
        const std::vector<LayoutOps> &chains = *layouts.rolePairs(pairing, instance).front().chains;
        if (!chains.empty() && chains.front().transposes && !isSquare(chains))
            observe(*pairing.sourcesAt(instance).front(), *pairing.targetsAt(instance).front(),
                    *chains.front().transposes);
    };
    for (const Pairing &pairing : pairings) {
        context.throwIfStopped();
        observeInstance(pairing, 0);
        observeInstance(pairing, pairing.size() - 1);
    }
    for (const TensorLink &link : known) {
        context.throwIfStopped();
        const Layer *from = models.source.layerOf(link.from.front());
        const Layer *to = models.target.layerOf(link.to.front());
        if (!from || !to || from->main().key != link.from.front() || from->shape().size() != 2)
            continue;
        const Shape &shape = from->shape();
        if (shape[0] != shape[1] && (to->shape() == shape || to->shape() == Shape{shape[1], shape[0]}))
            observe(*from, *to, to->shape() != shape);
    }
}

void SiblingLayouts::observe(const Layer &from, const Layer &to, bool transposed)
{
    if (!isMatrix(from, to))
        return;
    m_inBlock[{from.block(), from.main().leaf, to.main().leaf}].insert(transposed);
    if (from.main().leaf == to.main().leaf && transposed)
        m_unreliableLeaves.insert(from.main().leaf);
}

LayoutOps SiblingLayouts::choose(const Layer &from, const Layer &to,
                                 const std::vector<LayoutOps> &chains) const
{
    LayoutOps chain = *likeliest(chains);
    if (!isSquare(chains) || !isMatrix(from, to) || (from.layoutShown && to.layoutShown))
        return chain;
    const auto observed = m_inBlock.find({from.block(), from.main().leaf, to.main().leaf});
    if (observed != m_inBlock.end() && observed->second.size() == 1) {
        std::vector<LayoutOps> agreeing = chains;
        std::erase_if(agreeing,
                      [&](const LayoutOps &other) { return other.transposes != *observed->second.begin(); });
        return *likeliest(agreeing);
    }
    if (observed != m_inBlock.end() || m_unreliableLeaves.contains(from.main().leaf))
        doubtLayout(chain, "the matrix is square, and of the others some are transposed and some are not",
                    chains);
    else if (contradictsItsName(from) != contradictsItsName(to))
        doubtLayout(chain,
                    "the matrix is square, and the graph uses it the other way round than its name suggests",
                    chains);
    return chain;
}

bool SiblingLayouts::restsOnNames(const Layer &from, const Layer &to,
                                  const std::vector<LayoutOps> &chains) const
{
    return isSquare(chains) && isMatrix(from, to) && !(from.layoutShown && to.layoutShown) &&
           !m_inBlock.contains({from.block(), from.main().leaf, to.main().leaf});
}

} // namespace tensorgraft::matching
