#include "core/match/shapes/pairing_links.h"

#include "core/match/shapes/flattening.h"
#include "core/match/shapes/fused_blocks.h"
#include "core/match/shapes/hidden_orders.h"
#include "core/match/shapes/model_types.h"
#include "core/match/shapes/sibling_layouts.h"
#include "core/match/shapes/transposed_kernels.h"

#include <numeric>

namespace tensorgraft::matching {
namespace {

/// A rival is spelled out key by key, so that larger stacks would cost their square.
constexpr std::size_t largestRivalStack = 64;

Keys keysOf(const std::vector<const Member *> &members)
{
    Keys keys;
    for (const Member *member : members)
        keys.push_back(member->key);
    return keys;
}

bool isAboutKeys(const Doubt &doubt)
{
    using enum Doubt::Kind;
    return doubt.kind == Rival || doubt.kind == Names || doubt.kind == LayerOrder;
}

/// The instance of `rival` that has a layer in common with that instance of `pairing`.
std::optional<std::size_t> sharedInstance(const Pairing &pairing, std::size_t instance, const Pairing &rival)
{
    for (const Side side : {Target, Source}) {
        for (const Layers &own : pairing.partsAt(side)) {
            const std::size_t at = instance / (pairing.size() / own.size());
            const auto isShared = [&](const Layers &its) {
                return its.size() == own.size() && its[at] == own[at];
            };
            if (std::ranges::any_of(rival.partsAt(side), isShared))
                return at * (rival.size() / own.size());
        }
    }
    return std::nullopt;
}

class Linker {
public:
    Linker(const ModelPair &models, LayoutFinder &layouts, SiblingLayouts siblings, const Context &context)
        : m_layouts(layouts), m_siblings(std::move(siblings)), m_flattening(models), m_hiddenOrders(models),
          m_kernels(models), m_blocks(models), m_types(models, m_hiddenOrders.mayRotate()), m_context(context)
    {
    }

    void link(const Pairing &pairing, TensorLinks &links);

private:
    /// Empty unless both ends have tensors of that role, and they fit.
    std::optional<RolePair> pairOf(const Pairing &pairing, std::size_t instance, std::optional<Role> role);
    LayoutOps chainFor(const Pairing &pairing, std::size_t instance, const RolePair &pair) const;
    LinkMethod methodFor(const Pairing &pairing, std::size_t instance, const RolePair &pair);
    std::vector<Alternative> otherPartOrders(const Pairing &pairing, std::size_t instance,
                                             std::optional<Role> role);
    std::optional<Alternative> linkOfRival(const Pairing &rival, std::size_t instance,
                                           std::optional<Role> role);
    void offerRivals(const Pairing &pairing, std::size_t instance, std::optional<Role> role,
                     TensorLink &link);

    LayoutFinder &m_layouts;
    SiblingLayouts m_siblings;
    Flattening m_flattening;
    HiddenOrders m_hiddenOrders;
    TransposedKernels m_kernels;
    FusedBlocks m_blocks;
    ModelTypes m_types;
    const Context &m_context;
};

std::optional<RolePair> Linker::pairOf(const Pairing &pairing, std::size_t instance, std::optional<Role> role)
{
    for (RolePair &pair : m_layouts.rolePairs(pairing, instance)) {
        if (pair.role == role && !pair.chains->empty())
            return std::move(pair);
    }
    return std::nullopt;
}

LayoutOps Linker::chainFor(const Pairing &pairing, std::size_t instance, const RolePair &pair) const
{
    const Layer &source = *pairing.sourcesAt(instance).front();
    const Layer &target = *pairing.targetsAt(instance).front();
    LayoutOps chain = pair.role ? pair.chains->front() : m_siblings.choose(source, target, *pair.chains);
    if (!pairing.isOneToOne())
        return chain;
    if (!pair.role) {
        m_flattening.mend(source, target, chain);
        m_kernels.mend(source, target, chain);
    }
    m_blocks.mend(LinkView(pairing, instance, pair, chain.ops), chain);
    return chain;
}

LinkMethod Linker::methodFor(const Pairing &pairing, std::size_t instance, const RolePair &pair)
{
    LayoutOps chain = chainFor(pairing, instance, pair);
    Doubts doubts = pairing.doubts;
    for (Doubt &doubt : doubts) {
        if (doubt.kind == Doubt::Kind::PartOrder)
            doubt.alternatives = otherPartOrders(pairing, instance, pair.role);
    }
    const LinkView link(pairing, instance, pair, chain.ops);
    std::ranges::move(m_hiddenOrders.doubtsAbout(link), std::back_inserter(doubts));
    std::ranges::move(chain.doubts, std::back_inserter(doubts));
    std::ranges::move(m_types.doubtsAbout(link, m_blocks, m_siblings), std::back_inserter(doubts));
    return {std::move(chain.ops), std::move(chain.what), pairing.evidence, std::move(doubts)};
}

std::vector<Alternative> Linker::otherPartOrders(const Pairing &pairing, std::size_t instance,
                                                 std::optional<Role> role)
{
    const bool fuses = pairing.from.size() > 1;
    const std::vector<Layers> &parts = fuses ? pairing.from : pairing.to;
    std::vector<std::size_t> order(parts.size());
    std::iota(order.begin(), order.end(), 0);
    std::vector<Alternative> found;
    Pairing other{pairing.from, pairing.to};
    while (std::ranges::next_permutation(order).found) {
        for (std::size_t place = 0; place < order.size(); ++place)
            (fuses ? other.from : other.to)[place] = parts[order[place]];
        if (const auto pair = pairOf(other, instance, role))
            found.push_back({.kind = Alternative::Kind::PartOrder,
                             .ops = chainFor(other, instance, *pair).ops,
                             .order = order});
    }
    return found;
}

std::optional<Alternative> Linker::linkOfRival(const Pairing &rival, std::size_t instance,
                                               std::optional<Role> role)
{
    const std::size_t stack = rival.stackSize();
    if (stack > 1 && (stack > largestRivalStack || rival.from.size() != rival.to.size()))
        return std::nullopt;
    Alternative other{.kind = Alternative::Kind::Keys};
    const std::size_t first = instance - instance % stack;
    for (std::size_t i = first; i < first + stack; ++i) {
        const auto pair = pairOf(rival, i, role);
        if (!pair)
            return std::nullopt;
        if (i == first)
            other.ops = chainFor(rival, i, *pair).ops;
        for (const std::string_view key : i == first || !rival.unstacks() ? keysOf(pair->from) : Keys())
            other.from.emplace_back(key);
        for (const std::string_view key : i == first || rival.unstacks() ? keysOf(pair->to) : Keys())
            other.to.emplace_back(key);
    }
    // The stack runs over the listed keys, and not over a capture.
    for (OpStep &op : other.ops) {
        if (op.arguments.find("over"))
            op.arguments = Value::Map{{"dim", op.arguments.at("dim")}};
    }
    return other;
}

void Linker::offerRivals(const Pairing &pairing, std::size_t instance, std::optional<Role> role,
                         TensorLink &link)
{
    const auto doubt = std::ranges::find_if(pairing.doubts, isAboutKeys);
    if (doubt == pairing.doubts.end() || pairing.rivals.empty())
        return;
    std::vector<Alternative> &alternatives =
        ownMethod(link).doubts[doubt - pairing.doubts.begin()].alternatives;
    for (const Pairing &rival : pairing.rivals) {
        const auto shared = sharedInstance(pairing, instance, rival);
        // The middle one of reversed blocks keeps its partner.
        if (!shared || (rival.sourcesAt(*shared) == pairing.sourcesAt(instance) &&
                        rival.targetsAt(*shared) == pairing.targetsAt(instance)))
            continue;
        if (auto other = linkOfRival(rival, *shared, role))
            alternatives.push_back(std::move(*other));
    }
}

void Linker::link(const Pairing &pairing, TensorLinks &links)
{
    const bool stacks = pairing.stackSize() > 1 && !pairing.unstacks();
    const int stackedNumber =
        stacks ? differingNumber(pairing.firstAt(Source).main().key, pairing.from.front()[1]->main().key)
               : -1;
    std::map<const std::vector<LayoutOps> *, LinkMethodPtr> methods;
    for (std::size_t i = 0; i < pairing.size(); ++i) {
        m_context.throwIfStopped();
        const auto place = static_cast<std::int64_t>(i % pairing.stackSize());
        for (const RolePair &pair : m_layouts.rolePairs(pairing, i)) {
            if (pair.chains->empty())
                continue;
            LinkMethodPtr &method = methods[pair.chains];
            if (!method)
                method = std::make_shared<LinkMethod>(methodFor(pairing, i, pair));
            links.push_back(
                {keysOf(pair.from), keysOf(pair.to), method, stackedNumber, pairing.unstacks() ? place : -1});
            // A stack fills one tensor, for which its first layer speaks.
            if (!stacks || place == 0)
                offerRivals(pairing, i, pair.role, links.back());
        }
    }
}

} // namespace

TensorLinks linksOfPairings(const ModelPair &models, LayoutFinder &layouts,
                            const std::vector<Pairing> &pairings, const TensorLinks &known,
                            const Context &context)
{
    if (pairings.empty())
        return {};
    Linker linker(models, layouts, SiblingLayouts(models, layouts, pairings, known, context), context);
    TensorLinks links;
    for (const Pairing &pairing : pairings)
        linker.link(pairing, links);
    return links;
}

} // namespace tensorgraft::matching
