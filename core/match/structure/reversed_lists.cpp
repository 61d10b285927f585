#include "core/match/structure/reversed_lists.h"

#include <set>

namespace tensorgraft::matching {
namespace {

/// Of one length, in one model. Comparing more would cost their square.
constexpr std::size_t mostLists = 64;

/// For each entry of a list, how many layers it has of each size.
using Sizes = std::vector<std::map<std::int64_t, std::size_t>>;

bool isSymmetric(const Sizes &sizes)
{
    return std::equal(sizes.begin(), sizes.end(), sizes.rbegin());
}

bool pathSays(const LayerList &list, std::string_view word)
{
    return std::ranges::any_of(segmentsOf(list.path()), [&](std::string_view segment) {
        return hasWord(vocabulary().wordsOfSegment(segment), word);
    });
}

bool hasKernels(const LayerList &list)
{
    return std::ranges::any_of(list.layers, [](const Layer *layer) { return layer->shape().size() > 2; });
}

/// Whether its name is that of convolutions which models number in either direction.
bool hasNoUsualDirection(const LayerList &list)
{
    const auto says = [&](const std::string &word) { return pathSays(list, word); };
    // From 1, a decoder's stages may bear the numbers of the encoder's that they face.
    return hasKernels(list) &&
           (std::ranges::any_of(vocabulary().eitherDirection, says) ||
            (list.indices.front() == 1 && hasWord(list.label(), "decoder"))) &&
           !says("mlp");
}

/// How the numbers of a list run in its file. Layers are mostly declared in the order in which they run.
enum class Declared { Unknown, Rising, Falling };

Declared declarationOf(const LayerList &list, const LayerTree &tree)
{
    if (!tree.orderHasMeaning())
        return Declared::Unknown;
    std::vector<std::size_t> firsts(list.indices.size(), SIZE_MAX);
    for (const Layer *layer : list.layers) {
        std::size_t &first = firsts[list.rankOf(*layer)];
        first = std::min(first, layer->position);
    }
    return std::ranges::is_sorted(firsts)                   ? Declared::Rising
           : std::ranges::is_sorted(firsts, std::greater()) ? Declared::Falling
                                                            : Declared::Unknown;
}

/// A list, and what is known of its direction.
struct Stages {
    Stages(const LayerList &stages, Side model, const LayerTree &tree);

    const LayerList *list;
    Side side;
    Declared declared;
    /// Whether the other model has a list of that name and size. The two are taken to run one way.
    bool hasNamesake = false;
    /// Of the layers that no partner has accounted for.
    Sizes left;
    /// Whether it looks different from its two ends; and whether the layers that every entry has do, since
    /// one between two stages may be counted to either.
    bool isDirected = false;
    bool showsDirection = false;
    /// The most layers that a list of the other model has at the same places.
    std::size_t straightFit = 0;
    /// Empty until a partner settles it.
    std::optional<bool> isReversed;
    const char *doubt = nullptr;
};

Stages::Stages(const LayerList &stages, Side model, const LayerTree &tree)
    : list(&stages), side(model), declared(declarationOf(stages, tree)), left(stages.indices.size())
{
    std::unordered_map<std::string_view, std::map<std::size_t, Layers>> columns;
    for (const Layer *layer : list->layers) {
        ++left[list->rankOf(*layer)][elementsOf(*layer)];
        columns[layer->numbered.skeleton][list->rankOf(*layer)].push_back(layer);
    }
    isDirected = !isSymmetric(left);
    Sizes inEveryEntry(left.size());
    for (const auto &[skeleton, entries] : columns) {
        for (std::size_t rank = 0; isDirected && entries.size() == left.size() && rank < left.size();
             ++rank) {
            for (const Layer *layer : entries.at(rank))
                ++inEveryEntry[rank][elementsOf(*layer)];
        }
    }
    showsDirection = !isSymmetric(inEveryEntry);
}

/// Two lists of one length, entry by entry or against each other.
struct Fit {
    Stages *a;
    Stages *b;
    bool isReversed;
    std::size_t layers = 0;

    /// Calls `visit` with both counts of each size that facing entries have.
    template <typename Visit>
    void forEachSize(const Visit &visit) const
    {
        for (std::size_t rank = 0; rank < a->left.size(); ++rank) {
            auto &facing = b->left[isReversed ? b->left.size() - 1 - rank : rank];
            for (auto &[elements, count] : a->left[rank]) {
                if (const auto found = facing.find(elements); found != facing.end())
                    visit(count, found->second);
            }
        }
    }
    std::size_t countLayers() const
    {
        std::size_t total = 0;
        forEachSize([&](std::size_t x, std::size_t y) { total += std::min(x, y); });
        return total;
    }
    /// Not all of them, since some may be fused.
    bool holdsMostLayers() const
    {
        return 3 * countLayers() >= 2 * std::min(a->list->layers.size(), b->list->layers.size());
    }
    void takeLayers() const
    {
        forEachSize([](std::size_t &x, std::size_t &y) {
            const std::size_t common = std::min(x, y);
            x -= common;
            y -= common;
        });
    }
};

/// The best first, and of equals the straight ones.
std::vector<Fit> fitsAmong(std::vector<Stages> &all, const Context &context)
{
    std::map<std::size_t, std::array<std::vector<Stages *>, 2>> byLength;
    for (Stages &stages : all) {
        if (auto &peers = byLength[stages.left.size()][stages.side];
            stages.isDirected && peers.size() < mostLists)
            peers.push_back(&stages);
    }
    std::vector<Fit> fits;
    for (const auto &[length, sides] : byLength) {
        for (Stages *a : sides[Source]) {
            for (Stages *b : sides[Target]) {
                context.throwIfStopped();
                Fit straight{a, b, false};
                Fit reversed{a, b, true};
                straight.layers = straight.countLayers();
                reversed.layers = reversed.countLayers();
                a->straightFit = std::max(a->straightFit, straight.layers);
                b->straightFit = std::max(b->straightFit, straight.layers);
                if (straight.layers != reversed.layers)
                    fits.push_back(straight.layers > reversed.layers ? straight : reversed);
            }
        }
    }
    std::ranges::stable_sort(fits, std::greater(),
                             [](const Fit &fit) { return std::pair(fit.layers, !fit.isReversed); });
    return fits;
}

/// Gives partners their directions, and returns those that run against each other.
std::vector<Fit> settleByShapes(std::vector<Stages> &all, const Context &context)
{
    std::vector<Fit> reversals;
    for (const Fit &fit : fitsAmong(all, context)) {
        context.throwIfStopped();
        const bool isShown = fit.a->showsDirection && fit.b->showsDirection;
        const bool isCommon = hasNoUsualDirection(*fit.a->list) || hasNoUsualDirection(*fit.b->list);
        if (!fit.holdsMostLayers() || (fit.isReversed && !isShown && !isCommon))
            continue;
        fit.takeLayers();
        // A list that suits another as it stands, or has room for further partners, stays as it is.
        const auto firmness = [&](const Stages *stages) {
            return std::tuple(stages->isReversed.has_value(), stages->straightFit >= fit.layers,
                              stages->list->layers.size());
        };
        const auto [loose, firm] =
            firmness(fit.b) < firmness(fit.a) ? std::pair(fit.b, fit.a) : std::pair(fit.a, fit.b);
        if (loose->isReversed)
            continue;
        firm->isReversed = firm->isReversed.value_or(false);
        loose->isReversed = *firm->isReversed != fit.isReversed;
        if (fit.isReversed && !isShown)
            loose->doubt = "these stages seem to be numbered in reverse, but their widths do not show it";
        if (fit.isReversed)
            reversals.push_back(fit);
    }
    return reversals;
}

/// Whether the group around a list holds nothing but lists over the same indices.
bool isAmongLevels(const Stages &stages, const std::vector<Stages> &all, const LayerTree &tree)
{
    const std::string_view group = stages.list->group();
    auto others = std::ranges::count_if(
        tree.layers(), [&](const Layer *layer) { return layer->numbered.skeleton.starts_with(group); });
    for (const Stages &other : all) {
        if (other.side == stages.side && other.list->group() == group &&
            other.list->indices == stages.list->indices)
            others -= std::ssize(other.list->layers);
    }
    return others == 0;
}

/// The equal layers of a pyramid's levels are likely numbered as their unequal neighbours are.
void doubtSiblings(const Fit &reversal, std::vector<Stages> &all, const std::array<LayerTree *, 2> &trees)
{
    const bool isPyramid = pathSays(*reversal.a->list, "pyramid") || pathSays(*reversal.b->list, "pyramid");
    for (const Stages *shown : {reversal.a, reversal.b}) {
        const bool follows =
            *shown->isReversed && (isPyramid || isAmongLevels(*shown, all, *trees[shown->side]));
        for (Stages &sibling : all) {
            if (sibling.side != shown->side || sibling.isDirected || sibling.isReversed ||
                sibling.list->group() != shown->list->group() ||
                sibling.list->indices != shown->list->indices)
                continue;
            sibling.isReversed = follows;
            sibling.doubt = "a list beside it is numbered in reverse, and no shape shows whether this one is";
        }
    }
}

void findNamesakes(std::vector<Stages> &all)
{
    const auto identityOf = [](const LayerList &list, std::size_t side) {
        return std::tuple(side, list.prefix.substr(list.group().size()), list.indices, list.elements);
    };
    std::set<decltype(identityOf(LayerList(), 0))> known;
    for (const Stages &stages : all)
        known.insert(identityOf(*stages.list, stages.side));
    for (Stages &stages : all)
        stages.hasNamesake = known.contains(identityOf(*stages.list, 1 - stages.side));
}

bool isOpen(const Stages &stages)
{
    return !stages.isDirected && !stages.hasNamesake;
}

/// Equal stages that one model declares from the highest number down, and the other does not.
void followDeclarations(std::vector<Stages> &all)
{
    using Kin = std::tuple<std::size_t, std::string_view, Numbers>;
    // By side and length: whether any open list runs from its highest number, or may well.
    std::map<std::pair<std::size_t, std::size_t>, bool> falls;
    std::set<Kin> withKernels;
    for (const Stages &stages : all) {
        const LayerList &list = *stages.list;
        const bool mayFall =
            stages.declared == Declared::Falling || stages.isReversed.value_or(false) ||
            (stages.declared == Declared::Unknown && list.indices.front() == 1 && hasNoUsualDirection(list));
        falls[{stages.side, list.indices.size()}] |= isOpen(stages) && mayFall;
        if (stages.declared == Declared::Falling && hasKernels(list))
            withKernels.emplace(stages.side, list.group(), list.indices);
    }
    for (Stages &stages : all) {
        const LayerList &list = *stages.list;
        const auto peers = falls.find({1 - stages.side, list.indices.size()});
        if (!isOpen(stages) || stages.declared != Declared::Falling || peers == falls.end() ||
            peers->second || !withKernels.contains({stages.side, list.group(), list.indices}))
            continue;
        stages.isReversed = true;
        stages.doubt = "these stages are declared from the highest number down, and so are taken to be "
                       "numbered in reverse";
    }
}

void doubtUnshown(std::vector<Stages> &all)
{
    // By side, group and numbers.
    std::map<std::tuple<std::size_t, std::string_view, Numbers>, Declared> doubted;
    for (Stages &stages : all) {
        if (!isOpen(stages) || !hasNoUsualDirection(*stages.list))
            continue;
        doubted.try_emplace({stages.side, stages.list->group(), stages.list->indices}, stages.declared);
        if (!stages.doubt)
            stages.doubt = "models number such levels from either end, and no shape shows from which";
    }
    for (Stages &stages : all) {
        const LayerList &list = *stages.list;
        const auto sibling = doubted.find({stages.side, list.group(), list.indices});
        // The way down is numbered as it runs. The vocabulary reads `down` as an output.
        const auto says = [&](const char *word) { return hasWord(list.label(), word); };
        if (isOpen(stages) && !stages.doubt && sibling != doubted.end() &&
            sibling->second == stages.declared && !says("encoder") && !says("downsample") && !says("output"))
            stages.doubt = "a list beside it may be numbered from either end, and so may this one";
    }
}

} // namespace

bool alignReversedLists(const std::array<LayerTree *, 2> &trees,
                        const std::array<std::vector<LayerList>, 2> &lists, const Context &context)
{
    std::vector<Stages> all;
    for (const Side side : {Source, Target}) {
        for (const LayerList &list : lists[side]) {
            context.throwIfStopped();
            if (list.level == 0 || hasNoUsualDirection(list))
                all.emplace_back(list, side, *trees[side]);
        }
    }
    for (const Fit &reversal : settleByShapes(all, context)) {
        context.throwIfStopped();
        doubtSiblings(reversal, all, trees);
    }
    findNamesakes(all);
    followDeclarations(all);
    doubtUnshown(all);
    for (const Stages &stages : all) {
        context.throwIfStopped();
        const LayerList &list = *stages.list;
        const auto mirrored = [&](Numbers &numbers) {
            std::int64_t &number = numbers[list.number];
            number = *(list.indices.rbegin() +
                       (std::ranges::lower_bound(list.indices, number) - list.indices.begin()));
        };
        if (stages.doubt)
            trees[stages.side]->doubtNumbers(list.layers, mirrored, stages.doubt);
        if (stages.isReversed.value_or(false))
            trees[stages.side]->renumber(list.layers, mirrored);
    }
    return std::ranges::count(all, std::optional(true), &Stages::isReversed) > 0;
}

} // namespace tensorgraft::matching
