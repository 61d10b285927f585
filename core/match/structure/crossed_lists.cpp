#include "core/match/structure/crossed_lists.h"

#include <set>

namespace tensorgraft::matching {
namespace {

/// Keeps a model with thousands of like lists from costing their square.
constexpr std::size_t mostCompared = 32;

/// For each entry of a list, whether its shapes differ from those of the first.
using Changes = std::vector<bool>;

/// What an entry holds, as sums that no order of its layers changes.
struct Contents {
    std::size_t names = 0;
    std::size_t shapes = 0;

    void add(const Layer &layer)
    {
        std::size_t hash = std::hash<std::string>()(layer.numbered.skeleton);
        names += hash;
        for (const std::int64_t size : layer.shape())
            hash = (hash ^ static_cast<std::size_t>(size)) * 0x100000001b3U;
        shapes += hash;
    }
};

Changes changesIn(const std::vector<Contents> &entries)
{
    Changes changes;
    for (const Contents &entry : entries)
        changes.push_back(entry.shapes != entries.front().shapes);
    return changes;
}

std::vector<Contents> contentsOf(const LayerList &list)
{
    std::vector<Contents> entries(list.indices.size());
    for (const Layer *layer : list.layers)
        entries[list.rankOf(*layer)].add(*layer);
    return entries;
}

/// `layers`, `blocks` or `stages`.
bool countsBlocks(const Words &label)
{
    return !label.empty() && std::ranges::count(label, "layer") == std::ssize(label);
}

bool isPlural(std::string_view name)
{
    return name.substr(0, name.find_last_not_of("._/") + 1).ends_with('s');
}

bool shareTellingWord(const Words &a, const Words &b)
{
    return std::ranges::any_of(a,
                               [&](const std::string &word) { return word != "layer" && hasWord(b, word); });
}

/// Lists of one length within a list: two numbers of a name that take all their values together.
struct Grid {
    const LayerList *outer = nullptr;
    const LayerList *inner = nullptr;
    /// The values of the outer number.
    Numbers rows;
    bool rowsDiffer = false;
    bool columnsDiffer = false;
    /// Whether a list beside it runs over the inner number too, as `attentions.<i>` beside `norm1.<i>` does.
    bool hasParallelList = false;

    std::size_t columns() const { return inner->indices.size(); }
    bool isSquare() const { return rows.size() == columns(); }
    /// No word stands between the two numbers.
    bool isBare() const { return inner->path().size() == 1; }
    /// Whether its names read as a list for each kind of layer.
    bool looksCrossed() const { return isBare() && !countsBlocks(outer->label()); }
};

std::optional<Grid> gridOf(const LayerList &outer, const LayerList &inner)
{
    std::map<std::int64_t, std::map<std::int64_t, Contents>> cells;
    for (const Layer *layer : inner.layers)
        cells[layer->numbered.numbers[outer.number]][layer->numbered.numbers[inner.number]].add(*layer);
    Grid grid{&outer, &inner};
    for (const auto &[row, entries] : cells) {
        if (entries.size() != grid.columns())
            return std::nullopt;
        grid.rows.push_back(row);
        for (const auto &[column, entry] : entries) {
            grid.rowsDiffer = grid.rowsDiffer || entry.shapes != cells.begin()->second.at(column).shapes;
            grid.columnsDiffer = grid.columnsDiffer || entry.shapes != entries.begin()->second.shapes;
        }
    }
    return grid.rows.size() > 1 ? std::optional(grid) : std::nullopt;
}

bool runInParallel(const LayerList &a, const LayerList &b)
{
    if (&a == &b || a.indices != b.indices)
        return false;
    const std::array entries = {contentsOf(a), contentsOf(b)};
    const auto areBuiltAlike = [](const std::vector<Contents> &all) {
        return std::ranges::count(all, all.front().names, &Contents::names) == std::ssize(all);
    };
    return std::ranges::all_of(entries, areBuiltAlike) && changesIn(entries[0]) == changesIn(entries[1]);
}

/// One model's grids.
class Grids {
public:
    Grids(const std::vector<LayerList> &lists, const Context &context);

    const std::vector<Grid> &all() const { return m_grids; }
    /// Those that may hold the same weights as a grid of the other model, with its numbers in that order or
    /// the other.
    std::vector<const Grid *> twinsOf(const Grid &grid, bool transposed) const;
    /// Whether lists of that length, at the level of the grid's rows, have room for its layers.
    bool hasRoomFor(const Grid &grid, std::size_t length) const;

private:
    std::vector<Grid> m_grids;
    /// By elements, rows and columns.
    std::map<std::tuple<std::uint64_t, std::size_t, std::size_t>, std::vector<std::size_t>> m_bySize;
    /// By a list's level and length, and a layer's elements.
    std::map<std::tuple<std::size_t, std::size_t, std::int64_t>, std::ptrdiff_t> m_layerCounts;
};

Grids::Grids(const std::vector<LayerList> &lists, const Context &context)
{
    std::unordered_map<std::string_view, const LayerList *> byPrefix;
    for (const LayerList &list : lists) {
        context.throwIfStopped();
        byPrefix[list.prefix] = &list;
        for (const Layer *layer : list.layers)
            ++m_layerCounts[{list.level, list.indices.size(), elementsOf(*layer)}];
        const auto outer = list.number == 0
                               ? byPrefix.end()
                               : byPrefix.find(list.layers.front()->numbered.through(list.number - 1));
        if (const auto grid = outer == byPrefix.end() ? std::nullopt : gridOf(*outer->second, list)) {
            m_bySize[{list.elements, grid->rows.size(), grid->columns()}].push_back(m_grids.size());
            m_grids.push_back(*grid);
        }
    }
    std::map<std::pair<std::string_view, std::size_t>, std::vector<const LayerList *>> siblings;
    for (const LayerList &list : lists) {
        auto &some = siblings[{list.group(), list.indices.size()}];
        if (some.size() < mostCompared)
            some.push_back(&list);
    }
    for (Grid &grid : m_grids) {
        context.throwIfStopped();
        const auto isParallel = [&](const LayerList *list) {
            return list != grid.outer && runInParallel(*list, *grid.inner);
        };
        grid.hasParallelList =
            grid.looksCrossed() &&
            std::ranges::any_of(siblings[{grid.outer->group(), grid.columns()}], isParallel);
    }
}

std::vector<const Grid *> Grids::twinsOf(const Grid &grid, bool transposed) const
{
    const auto found = m_bySize.find({grid.inner->elements, transposed ? grid.columns() : grid.rows.size(),
                                      transposed ? grid.rows.size() : grid.columns()});
    std::vector<const Grid *> twins;
    for (std::size_t i = 0; found != m_bySize.end() && i < std::min(found->second.size(), mostCompared);
         ++i) {
        const Grid &other = m_grids[found->second[i]];
        if (other.inner->level == grid.inner->level || other.inner->height == grid.inner->height ||
            (other.isBare() && grid.isBare()))
            twins.push_back(&other);
    }
    return twins;
}

bool Grids::hasRoomFor(const Grid &grid, std::size_t length) const
{
    // Of its smallest layers, which are the least likely to be fused or split.
    const auto sizeOf = [](const Layer *layer) { return elementsOf(*layer); };
    const std::int64_t elements = sizeOf(std::ranges::min(grid.inner->layers, {}, sizeOf));
    const auto found = m_layerCounts.find({grid.outer->level, length, elements});
    return found != m_layerCounts.end() &&
           found->second >= std::ranges::count(grid.inner->layers, elements, sizeOf);
}

/// In rising order of the evidence for a crossing.
enum class Reading { Straight, LikelyStraight, LikelyCrossed, Crossed };

/// With as many rows as columns, only the shapes, the words and the lists around them can tell.
Reading readingOfSquare(const Grid &grid, const Grid &twin)
{
    using enum Reading;
    if (grid.rowsDiffer != grid.columnsDiffer && twin.rowsDiffer != twin.columnsDiffer)
        return grid.rowsDiffer == twin.rowsDiffer ? Straight : Crossed;
    const Words label = grid.outer->label();
    if (twin.hasParallelList || shareTellingWord(label, twin.outer->label()))
        return Straight;
    // `convs1.<i>` is a list of layers more often than `conv1.<i>` is.
    if (shareTellingWord(label, twin.inner->label()))
        return grid.hasParallelList ? Crossed : isPlural(grid.outer->path()) ? LikelyCrossed : LikelyStraight;
    const bool outerBlocks = countsBlocks(twin.outer->label());
    const bool innerBlocks = countsBlocks(twin.inner->label());
    if (!grid.hasParallelList || (innerBlocks && !outerBlocks))
        return Straight;
    return outerBlocks && !innerBlocks ? LikelyCrossed : LikelyStraight;
}

Reading readingOf(const Grid &grid, const Grids &own, const Grids &other)
{
    using enum Reading;
    const std::vector<const Grid *> twins = other.twinsOf(grid, false);
    if (!twins.empty()) {
        Reading reading = grid.isSquare() ? Crossed : Straight;
        for (const Grid *twin : twins)
            reading = std::min(reading, readingOfSquare(grid, *twin));
        return reading;
    }
    for (const Grid *twin : other.twinsOf(grid, true)) {
        const bool wordsCross = shareTellingWord(grid.outer->label(), twin->inner->label());
        if (own.twinsOf(*twin, false).empty() && (wordsCross || grid.looksCrossed()))
            return Crossed;
    }
    // The other model tells these layers apart by words.
    if (!grid.looksCrossed() || !other.hasRoomFor(grid, grid.columns()))
        return Straight;
    if (!other.hasRoomFor(grid, grid.rows.size()))
        return Crossed;
    if (!grid.hasParallelList || (grid.rowsDiffer && !grid.columnsDiffer))
        return Straight;
    const bool holdsSingleLayers = grid.inner->layers.size() == grid.rows.size() * grid.columns();
    return holdsSingleLayers ? Crossed : LikelyCrossed;
}

} // namespace

bool alignCrossedLists(const std::array<LayerTree *, 2> &trees,
                       const std::array<std::vector<LayerList>, 2> &lists, const Context &context)
{
    const std::array grids = {Grids(lists[Source], context), Grids(lists[Target], context)};
    std::vector<std::tuple<Side, const Grid *, Reading>> found;
    // Twins must not both be turned, nor may two grids that share a number.
    std::set<const LayerList *> settled;
    for (const bool looksCrossed : {true, false}) {
        for (const Side side : {Source, Target}) {
            for (const Grid &grid : grids[side].all()) {
                context.throwIfStopped();
                if (grid.looksCrossed() != looksCrossed || settled.contains(grid.inner) ||
                    settled.contains(grid.outer))
                    continue;
                const Reading reading = readingOf(grid, grids[side], grids[1 - side]);
                if (reading == Reading::Straight)
                    continue;
                found.emplace_back(side, &grid, reading);
                settled.insert(grid.inner);
                for (const Grid *twin : grids[1 - side].twinsOf(grid, true))
                    settled.insert(twin->inner);
            }
        }
    }
    for (const auto &[side, grid, reading] : found) {
        const LayerList &inner = *grid->inner;
        const std::size_t n = inner.number;
        const Numbers &rows = grid->rows;
        if (reading != Reading::Crossed) {
            const auto transposed = [&](Numbers &numbers) {
                const auto row = std::ranges::find(rows, numbers[n - 1]) - rows.begin();
                const auto column = std::ranges::find(inner.indices, numbers[n]) - inner.indices.begin();
                numbers[n - 1] = rows[column % std::ssize(rows)];
                numbers[n] = inner.indices[row % std::ssize(inner.indices)];
            };
            trees[side]->doubtNumbers(inner.layers, transposed,
                                      "nothing shows which of its two numbers counts the blocks");
        }
        // `norm15` may stand between `norm1` and `norm2`.
        if (reading == Reading::Crossed && rows.back() - rows.front() >= 2 * std::ssize(rows))
            trees[side]->doubtNumbers(
                inner.layers, [](Numbers &) {}, "the numbers of these lists may not give their order");
        if (reading >= Reading::LikelyCrossed)
            trees[side]->renumber(inner.layers,
                                  [n](Numbers &numbers) { std::swap(numbers[n - 1], numbers[n]); });
    }
    return !found.empty();
}

} // namespace tensorgraft::matching
