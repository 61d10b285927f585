#include "core/match/shapes/pairing_links.h"

#include "core/match/shapes/hidden_orders.h"

#include <set>

namespace tensorgraft::matching {
namespace {

bool isSquare(const std::vector<LayoutOps> &chains)
{
    return std::ranges::any_of(chains, [&](const LayoutOps &chain) {
        return chain.transposes && chains.front().transposes && chain.transposes != chains.front().transposes;
    });
}

/// What the matrices that are not square show about those that are.
class SiblingLayouts {
public:
    void observe(const Layer &from, const Layer &to, bool transposed)
    {
        if (!isMatrix(from, to))
            return;
        m_inBlock[{from.block(), from.main().leaf, to.main().leaf}].insert(transposed);
        if (from.main().leaf == to.main().leaf && transposed)
            m_unreliableLeaves.insert(from.main().leaf);
    }

    LayoutOps choose(const Layer &from, const Layer &to, const std::vector<LayoutOps> &chains) const
    {
        LayoutOps chain = *likeliest(chains);
        if (!isSquare(chains) || !isMatrix(from, to) || (from.layoutShown && to.layoutShown))
            return chain;
        const auto observed = m_inBlock.find({from.block(), from.main().leaf, to.main().leaf});
        if (observed != m_inBlock.end() && observed->second.size() == 1) {
            std::vector<LayoutOps> agreeing = chains;
            std::erase_if(agreeing, [&](const LayoutOps &other) {
                return other.transposes != *observed->second.begin();
            });
            return *likeliest(agreeing);
        }
        if (observed != m_inBlock.end() || m_unreliableLeaves.contains(from.main().leaf))
            chain.doubt = "the matrix is square, and of the others some are transposed and some are not";
        return chain;
    }

private:
    /// Bare parameters outside any block have nothing to do with each other.
    static bool isMatrix(const Layer &from, const Layer &to)
    {
        const bool bare = from.main().leaf.empty() || to.main().leaf.empty();
        return !from.isTable && !to.isTable && (!bare || from.repeats > 0) &&
               (from.shape().size() == 2 || to.shape().size() == 2) && from.shape().size() < 4 &&
               to.shape().size() < 4;
    }

    std::map<std::array<std::string_view, 3>, std::set<bool>> m_inBlock;
    std::set<std::string_view> m_unreliableLeaves;
};

SiblingLayouts siblingLayoutsOf(ModelPair &models, const std::vector<Pairing> &pairings,
                                const TensorLinks &known)
{
    SiblingLayouts siblings;
    const auto observe = [&](const Pairing &pairing, std::size_t instance) {
        const std::vector<LayoutOps> &chains = *models.layouts.rolePairs(pairing, instance).front().chains;
        if (!chains.empty() && chains.front().transposes && !isSquare(chains))
            siblings.observe(*pairing.sourcesAt(instance).front(), *pairing.targetsAt(instance).front(),
                             *chains.front().transposes);
    };
    for (const Pairing &pairing : pairings) {
        observe(pairing, 0);
        observe(pairing, pairing.size() - 1);
    }
    for (const TensorLink &link : known) {
        const Layer *from = models.source.layerOf(link.from.front());
        const Layer *to = models.target.layerOf(link.to.front());
        if (!from || !to || from->main().key != link.from.front() || from->shape().size() != 2)
            continue;
        const Shape &shape = from->shape();
        if (shape[0] != shape[1] && (to->shape() == shape || to->shape() == Shape{shape[1], shape[0]}))
            siblings.observe(*from, *to, to->shape() != shape);
    }
    return siblings;
}

Keys keysOf(const std::vector<const Member *> &members)
{
    Keys keys;
    for (const Member *member : members)
        keys.push_back(member->key);
    return keys;
}

} // namespace

int differingNumber(std::string_view a, std::string_view b)
{
    const Numbers first = NumberedKey(a).numbers;
    const auto at = std::ranges::mismatch(first, NumberedKey(b).numbers).in1;
    return at == first.end() ? -1 : static_cast<int>(at - first.begin());
}

TensorLinks linksOfPairings(ModelPair &models, const std::vector<Pairing> &pairings, const TensorLinks &known)
{
    if (pairings.empty())
        return {};
    const SiblingLayouts siblings = siblingLayoutsOf(models, pairings, known);
    const HiddenOrders hiddenOrders(models.source, models.target);
    TensorLinks links;
    for (const Pairing &pairing : pairings) {
        const Layer &from = *pairing.from.front().front();
        const Layer &to = *pairing.to.front().front();
        const std::string doubt = pairing.doubt.empty() ? hiddenOrders.doubtAbout(from, to) : pairing.doubt;
        const bool stacks = pairing.stackSize() > 1 && !pairing.unstacks();
        const int stackedNumber =
            stacks ? differingNumber(from.main().key, pairing.from.front()[1]->main().key) : -1;
        std::map<const std::vector<LayoutOps> *, std::shared_ptr<const Method>> methods;
        for (std::size_t i = 0; i < pairing.size(); ++i) {
            for (const RolePair &pair : models.layouts.rolePairs(pairing, i)) {
                if (pair.chains->empty())
                    continue;
                std::shared_ptr<const Method> &method = methods[pair.chains];
                if (!method) {
                    const Layer &source = *pairing.sourcesAt(i).front();
                    const Layer &target = *pairing.targetsAt(i).front();
                    const bool isMain = pair.from.front() == &source.main();
                    LayoutOps chain =
                        isMain ? siblings.choose(source, target, *pair.chains) : pair.chains->front();
                    if (isMain && pairing.from.size() == pairing.to.size() && pairing.stackSize() == 1)
                        hiddenOrders.mendFlattening(source, target, chain);
                    method = std::make_shared<Method>(
                        Method{chain.ops, chain.what, pairing.reason, doubt.empty() ? chain.doubt : doubt});
                }
                links.push_back(
                    {keysOf(pair.from), keysOf(pair.to), method, stackedNumber,
                     pairing.unstacks() ? static_cast<std::int64_t>(i % pairing.stackSize()) : -1});
            }
        }
    }
    return links;
}

} // namespace tensorgraft::matching
