#include "core/prove/repair/candidates.h"

#include "core/match/names/numbered_key.h"
#include "core/prove/repair/folds.h"
#include "core/prove/repair/reorderings.h"
#include "core/prove/repair/routes.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace tensorgraft::proving {
namespace {

/// What is done along one axis of the main tensors of some layers, and so to their biases too.
struct Pattern {
    std::vector<const Layer *> layers;
    std::vector<const Unit *> mains;
    double cost = 0;
    std::size_t axis = 0;
    /// What the axis comes to.
    std::int64_t size = 0;
    /// Empty for a tensor that is taken whole.
    std::function<Steps(std::size_t axis)> along;
    bool isResized = false;
    bool joinsMembersFirst = false;

    Route routeFor(std::vector<const Unit *> sources, std::size_t at, Steps first = {}) const
    {
        Route route{std::move(sources), std::move(first)};
        route.shape = route.sources[0]->shape;
        if (!along)
            return route;
        std::ranges::copy(along(at), std::back_inserter(route.ops));
        route.shape[at] = size;
        route.isResized = isResized;
        route.joinsMembers = joinsMembersFirst ? std::optional(at) : std::nullopt;
        return route;
    }
};

OpStep slicing(std::size_t axis, std::int64_t start, std::int64_t size)
{
    return step("slice", {{"dim", axis}, {"start", start}, {"stop", start + size}});
}

/// Zeros for a layer that has no bias, beside the bias at that position among those that are joined.
OpStep padding(std::size_t axis, const char *side, std::int64_t size, std::size_t part)
{
    OpStep op = step("pad", {{"dim", axis}, {side, size}, {"with", 0}});
    op.when = "part == " + std::to_string(part);
    return op;
}

class Generator {
public:
    Generator(const Layer &layer, const Offers &offers, const Alignment &alignment)
        : m_layer(layer), m_offers(offers), m_alignment(alignment),
          m_hints(hintsAround(layer, alignment.student().flow, alignment.student().layers,
                              Dataflow::Direction::Downstream))
    {
    }

    Candidates run()
    {
        for (const Offer &offer : m_offers) {
            for (const Unit &source : offer.layer->units) {
                const bool isAlike =
                    isVector(source) ? source.role == m_layer.main().role : &source == &offer.layer->main();
                const Pattern whole{{offer.layer}, {&source}, offer.cost + (isAlike ? 0 : 0.2)};
                add(whole);
                addOffsets(whole);
                addSums(whole);
                for (std::size_t axis = 0; axis < source.shape.size(); ++axis) {
                    addParts(whole, axis);
                    addPadded(whole, axis);
                    addRepeated(whole, axis);
                }
            }
        }
        addJoins();
        addConstants();
        append(m_all, foldsFor(m_layer, m_offers, m_alignment));
        sortByCost(m_all);
        return std::move(m_all);
    }

private:
    void add(const Pattern &pattern, const Steps &last = {})
    {
        Route route = pattern.routeFor(pattern.mains, pattern.axis);
        route.cost = pattern.cost;
        std::ranges::copy(last, std::back_inserter(route.ops));
        addWithCompanions(finished(route, m_layer.main()), pattern);
    }

    void addWithCompanions(const Candidates &mains, const Pattern &pattern)
    {
        if (mains.empty())
            return;
        std::vector<Candidates> lists = {mains};
        for (const Unit &unit : std::span(m_layer.units).subspan(1))
            lists.push_back(companionsFor(unit, pattern));
        addCombinations(m_all, std::move(lists), mains.size() * (m_layer.units.size() > 2 ? 24 : 4));
    }

    /// A norm that is stored less one, and rates that are stored as logarithms.
    void addOffsets(Pattern whole)
    {
        if (m_layer.mixes)
            return;
        whole.cost += 0.5;
        for (const int amount : {1, -1})
            add(whole, {step("add", {{"amount", amount}})});
        whole.cost += 2;
        for (const Steps &ops : std::initializer_list<Steps>{
                 {{"negate"}}, {{"exp"}}, {{"log"}}, {{"exp"}, {"negate"}}, {{"negate"}, {"log"}}})
            add(whole, ops);
    }

    /// One bias that stands alone, for two.
    void addSums(const Pattern &whole)
    {
        const Unit &source = *whole.mains[0];
        if (m_layer.mixes || m_layer.units.size() > 1 || !whole.layers[0]->mixes ||
            &source == &whole.layers[0]->main())
            return;
        for (const Unit *other : biasesLike(source))
            append(m_all, finished({{&source, other},
                                    {step("combine", {{"operation", "add"}})},
                                    source.shape,
                                    whole.cost + costOfSum() - 0.2},
                                   m_layer.main()));
    }

    void addParts(Pattern part, std::size_t axis)
    {
        constexpr std::int64_t mostParts = 12;
        const Unit &source = *part.mains[0];
        const std::int64_t all = source.shape[axis];
        const std::int64_t needed = countNeeded(source, m_layer.main());
        if (needed == 0 || needed >= source.count() || needed % (source.count() / all) != 0)
            return;
        const std::int64_t size = needed / (source.count() / all);
        part.axis = axis;
        part.size = size;
        if (finished({part.mains, {}, withSize(source.shape, axis, size)}, m_layer.main()).empty())
            return;
        const Side &teacher = m_alignment.teacher();
        Hints hints =
            hintsAround(*part.layers[0], teacher.flow, teacher.layers, Dataflow::Direction::Downstream);
        hints.addShapesOf(m_hints);
        // The first of three axes, where the op does not say otherwise, counts experts.
        const bool isUsual = part.layers[0]->outputAxis ? part.layers[0]->outputAxis == axis
                                                        : axis > 0 || source.shape.size() != 3 || size == 1;
        const double base = part.cost + (isUsual ? 0.1 : 0.7);

        std::map<std::int64_t, double> starts;
        for (const Shape &cut : hints.cuts) {
            for (auto at = cut.begin(); at != cut.end() && std::reduce(cut.begin(), cut.end()) == all; ++at) {
                if (*at == size)
                    starts.try_emplace(std::reduce(cut.begin(), at), 0);
            }
        }
        const double unusual = all % size == 0 ? 0.1 : 0.3;
        for (std::int64_t k = 0; k < std::min(mostParts, all / size); ++k) {
            starts.try_emplace(k * size, unusual);
            starts.try_emplace(all - (k + 1) * size, unusual);
        }
        starts.try_emplace((all - size) / 2, 1);
        for (const auto &[start, cost] : starts) {
            part.cost = base + cost + 0.05 * static_cast<double>(start) / static_cast<double>(all);
            part.along = [size, at = start](std::size_t dim) { return Steps{slicing(dim, at, size)}; };
            add(part);
        }

        // Unequal parts that the teacher's code cuts from each head.
        for (const Shape &cut : hints.cuts) {
            const std::int64_t sum = std::reduce(cut.begin(), cut.end());
            for (auto at = cut.begin();
                 at != cut.end() && sum < all && all % sum == 0 && !regrouping(cut, 1, 0, true); ++at) {
                part.cost = base + 0.2;
                part.along = [groups = all / sum, start = std::reduce(cut.begin(), at),
                              each = *at](std::size_t dim) {
                    return withinGroups(groups, dim, slicing(dim + 1, start, each));
                };
                if (*at * (all / sum) == size)
                    add(part);
            }
        }

        // Equal parts, or the queries beside fewer keys and values.
        std::set<Shape> layouts = {{size, (all - size) / 2, (all - size) / 2}, {all - 2 * size, size, size}};
        if (all % size == 0 && all / size <= mostParts)
            layouts.insert(Shape(all / size, size));
        for (const Shape &sizes : layouts) {
            if (std::ranges::min(sizes) <= 0 || std::reduce(sizes.begin(), sizes.end()) != all)
                continue;
            for (const auto &[cost, groups] : groupCountsFor(sizes, hints)) {
                for (auto at = sizes.begin(); at != sizes.end(); ++at) {
                    part.cost = base + cost + 0.01 * static_cast<double>(at - sizes.begin());
                    part.along = [=, count = groups,
                                  start = std::reduce(sizes.begin(), at)](std::size_t dim) {
                        return Steps{*regrouping(sizes, count, dim, true), slicing(dim, start, size)};
                    };
                    if (*at == size)
                        add(part);
                }
            }
        }
    }

    /// Heads that the teacher shares, once for each of the student's.
    void addRepeated(Pattern repeated, std::size_t axis)
    {
        constexpr std::int64_t mostCopies = 64;
        const Unit &source = *repeated.mains[0];
        const std::int64_t needed = countNeeded(source, m_layer.main());
        const std::int64_t times = needed / source.count();
        if (!m_layer.mixes || source.shape.size() != 2 ||
            repeated.layers[0]->outputAxis.value_or(axis) != axis || needed % source.count() != 0 ||
            times < 2 || times > mostCopies)
            return;
        const std::int64_t rows = source.shape[axis];
        repeated.axis = axis;
        repeated.size = rows * times;
        repeated.cost += 0.7;
        for (const std::int64_t headSize : m_hints.sizes) {
            repeated.along = [=](std::size_t dim) {
                Steps ops = {step("repeat", {{"dim", dim}, {"times", times}})};
                if (headSize < rows)
                    ops.push_back(matching::regroupingStep(dim, false, {{"n", times}, {"d", headSize}}));
                return ops;
            };
            if (rows % headSize == 0 && m_hints.sizes.contains(rows * times / headSize))
                add(repeated);
        }
    }

    /// A table with more rows: a few unused ones in front, or new ones at the end.
    void addPadded(Pattern padded, std::size_t axis)
    {
        constexpr std::int64_t mostUnused = 2;
        const Shape &shape = padded.mains[0]->shape;
        const Shape &wanted = m_layer.main().shape;
        if (isVector(m_layer.main()) || shape.size() != wanted.size() || wanted[axis] <= shape[axis] ||
            withSize(shape, axis, wanted[axis]) != wanted)
            return;
        const std::int64_t more = wanted[axis] - shape[axis];
        padded.axis = axis;
        padded.size = wanted[axis];
        padded.cost += 1.5;
        padded.along = [more](std::size_t dim) {
            return Steps{step("pad", {{"dim", dim}, {"before", more}})};
        };
        if (more <= mostUnused)
            add(padded);
        padded.cost += 1;
        padded.isResized = true;
        padded.along = [more](std::size_t dim) {
            return Steps{step("pad", {{"dim", dim}, {"after", more}, {"with", "mean"}})};
        };
        add(padded);
    }

    void addJoins()
    {
        constexpr std::size_t poolSize = 9;
        constexpr int mostJoined = 6;
        std::map<std::int64_t, Offers> pools;
        for (const Offer &offer : m_offers) {
            const Unit &source = offer.layer->main();
            Offers &pool = pools[source.members()];
            if (pool.size() < poolSize && source.count() < countNeeded(source, m_layer.main()) &&
                isVector(source) == isVector(m_layer.main()))
                pool.push_back(offer);
        }
        for (auto &[members, pool] : pools) {
            std::ranges::sort(pool, {}, [](const Offer &offer) { return offer.layer->nodes[0]; });
            for (unsigned subset = 1; subset < 1U << pool.size(); ++subset) {
                Offers chosen;
                std::int64_t count = 0;
                for (std::size_t i = 0; i < pool.size(); ++i) {
                    if ((subset >> i & 1U) != 0)
                        count += chosen.emplace_back(pool[i]).layer->main().count();
                }
                if (std::popcount(subset) <= mostJoined &&
                    count == countNeeded(chosen[0].layer->main(), m_layer.main()))
                    addJoinsOf(chosen);
            }
        }
        // One op may take several tensors that the student has as one.
        for (const Offer &offer : m_offers) {
            const std::vector<Unit> &units = offer.layer->units;
            for (std::size_t count = 2; count <= std::min<std::size_t>(units.size(), 4); ++count) {
                Pattern join{.cost = offer.cost + 0.1};
                for (const Unit &unit : std::span(units).first(count)) {
                    join.layers.push_back(offer.layer);
                    join.mains.push_back(&unit);
                }
                addOrdersOf(join);
            }
        }
    }

    void addJoinsOf(const Offers &chosen)
    {
        Pattern join{.cost = 0.1};
        for (const Offer &offer : chosen) {
            join.layers.push_back(offer.layer);
            join.mains.push_back(&offer.layer->main());
            join.cost += offer.cost / static_cast<double>(chosen.size()) +
                         (offer.layer->input == chosen[0].layer->input ? 0 : 0.25);
        }
        // Some experts' first layers with other experts' second ones make no sense.
        std::set<std::string> kinds;
        for (const Unit *unit : join.mains)
            kinds.insert(matching::NumberedKey(unit->keys[0]).skeleton);
        join.cost += kinds.size() > 1 && kinds.size() < chosen.size() ? 2 : 0;
        addOrdersOf(join);
    }

    void addOrdersOf(const Pattern &inOrder)
    {
        constexpr std::size_t mostPermuted = 4;
        constexpr double dearest = 1.6;
        const Shape &shape = inOrder.mains[0]->shape;
        for (std::size_t axis = 0; axis < shape.size(); ++axis) {
            if (!std::ranges::all_of(inOrder.mains, [&](const Unit *unit) {
                    return unit->shape.size() == shape.size() &&
                           withSize(unit->shape, axis, shape[axis]) == shape;
                }))
                continue;
            const bool triesOthers = inOrder.cost < dearest;
            const std::size_t parts = inOrder.mains.size();
            for (const auto &[turns, order] : ordersOf(triesOthers && parts <= mostPermuted ? parts : 0)) {
                Pattern join = inOrder;
                Shape sizes;
                for (std::size_t place = 0; place < parts; ++place) {
                    join.layers[place] = inOrder.layers[order.empty() ? place : order[place]];
                    join.mains[place] = inOrder.mains[order.empty() ? place : order[place]];
                    sizes.push_back(join.mains[place]->shape[axis]);
                }
                join.axis = axis;
                join.size = std::reduce(sizes.begin(), sizes.end());
                join.cost += 0.03 * turns + (join.layers[0]->outputAxis.value_or(axis) == axis ? 0 : 0.3);
                addGroupingsOf(join, sizes, triesOthers);
            }
        }
    }

    void addGroupingsOf(Pattern join, const Shape &sizes, bool triesOthers)
    {
        const double base = join.cost;
        join.along = [](std::size_t dim) { return Steps{step("concat", {{"dim", dim}})}; };
        add(join);
        if (join.mains[0]->members() > m_layer.main().members()) {
            Pattern partByPart = join;
            partByPart.joinsMembersFirst = true;
            add(partByPart);
        }
        for (const Shape &cut : regrouping(sizes, 1, 0, true) ? std::set<Shape>() : m_hints.cuts) {
            const std::int64_t groups = sizes[0] / cut[0];
            join.cost = base + 0.1;
            join.along = [groups](std::size_t dim) {
                return withinGroups(groups, dim, step("concat", {{"dim", dim + 1}}));
            };
            if (groups > 1 && std::ranges::equal(cut, sizes, [&](std::int64_t each, std::int64_t all) {
                    return each * groups == all;
                }))
                add(join);
        }
        for (const auto &[cost, groups] : groupCountsFor(sizes, m_hints)) {
            join.cost = base + cost;
            join.along = [sizes, count = groups](std::size_t dim) {
                return Steps{step("concat", {{"dim", dim}}), *regrouping(sizes, count, dim, false)};
            };
            if (triesOthers)
                add(join);
        }
    }

    /// For a layer that the teacher does without, and for a buffer that the student makes itself.
    void addConstants()
    {
        Candidates mains = kept(m_layer.main());
        if (!m_layer.mixes) {
            mains.push_back(filled(m_layer.main(), 1, 1.5));
            mains.push_back(filled(m_layer.main(), 0, 1.6));
        }
        addWithCompanions(mains, {});
    }

    Candidates kept(const Unit &unit) const
    {
        const Side &student = m_alignment.student();
        Candidate own{0.9};
        for (const std::string &key : unit.keys) {
            if (student.flow.graph.stored[student.uses.at(key)[0]].kind !=
                compute::Graph::Stored::Kind::Buffer)
                return {};
            own.ways[key] = {Way::Kind::Keep};
        }
        return {own};
    }

    /// The biases of the pattern's layers, treated as their weights are.
    Candidates alongPattern(const Unit &target, const Pattern &pattern, const Unit &model,
                            const Unit &itsMain) const
    {
        Candidates all;
        for (std::size_t axis = 0; axis < model.shape.size(); ++axis) {
            if (model.shape[axis] != itsMain.shape[pattern.axis])
                continue;
            std::vector<const Unit *> parts;
            Steps pads;
            std::int64_t gap = 0;
            for (std::size_t i = 0; i < pattern.layers.size(); ++i) {
                const Unit *own =
                    pattern.layers.size() == 1 ? &model : unitWith(model.role, *pattern.layers[i]);
                if (!own || own == pattern.mains[i]) {
                    gap += pattern.mains[i]->shape[pattern.axis];
                    continue;
                }
                if (gap > 0)
                    pads.push_back(padding(axis, "before", std::exchange(gap, 0), parts.size()));
                parts.push_back(own);
            }
            if (parts.empty())
                continue;
            if (gap > 0)
                pads.push_back(padding(axis, "after", gap, parts.size() - 1));
            Route route = pattern.routeFor(parts, axis, pads);
            std::erase_if(route.ops,
                          [&](const OpStep &op) { return parts.size() == 1 && op.name == "concat"; });
            append(all, finished(route, target));
            for (const Unit *other :
                 pattern.layers.size() == 1 ? biasesLike(model) : std::vector<const Unit *>()) {
                Route sum =
                    pattern.routeFor({&model, other}, axis, {step("combine", {{"operation", "add"}})});
                sum.cost = costOfSum();
                append(all, finished(sum, target));
            }
        }
        return all;
    }

    /// Only recurrent cells commonly have two biases.
    double costOfSum() const
    {
        return std::ranges::any_of(m_offers, [](const Offer &offer) { return offer.layer->isBlind; }) ? 0.1
                                                                                                      : 0.7;
    }

    /// Those of the nearest other layers that could be added to this one, as a recurrent cell's two are.
    std::vector<const Unit *> biasesLike(const Unit &bias) const
    {
        constexpr std::size_t nearest = 6;
        constexpr std::size_t most = 2;
        std::vector<const Unit *> found;
        for (const Offer &offer : std::span(m_offers).first(std::min(nearest, m_offers.size()))) {
            for (const Unit &unit : std::span(offer.layer->units).subspan(1)) {
                if (offer.layer->mixes && unit.shape == bias.shape && unit.keys != bias.keys &&
                    found.size() < most)
                    found.push_back(&unit);
            }
        }
        return m_layer.mixes || m_layer.units.size() == 1 ? found : std::vector<const Unit *>();
    }

    /// Both biases of a recurrent cell are rows of one tensor on one side.
    Candidates aroundRows(const Unit &target, const Unit &source) const
    {
        Candidates all;
        for (std::int64_t row = 0; row < 2 && source.shape == Shape{2, target.count()}; ++row)
            append(all, finished({{&source},
                                  {slicing(0, row, 1)},
                                  {1, target.count()},
                                  row == int{m_layer.isBlind} ? 0 : 0.1},
                                 target));
        for (const Unit *other :
             target.shape == Shape{2, source.count()} ? biasesLike(source) : std::vector<const Unit *>())
            append(all, finished({{&source, other}, {step("stack", {{"dim", 0}})}, target.shape}, target));
        return all;
    }

    /// A fused bias on one side, and on the other one for the queries and one for the values.
    Candidates aroundKeyBias(const Unit &target, const Layer &layer) const
    {
        Candidates all;
        for (const Unit &source : layer.units) {
            for (std::int64_t part = 0;
                 part < 3 && source.shape == Shape{3 * target.count()} && m_layer.units.size() > 2; ++part)
                append(all, finished({{&source},
                                      {slicing(0, part * target.count(), target.count())},
                                      {target.count()},
                                      0.4},
                                     target));
            for (const Unit &next : layer.units) {
                if (&source != &next && source.shape == next.shape &&
                    target.shape == Shape{3 * source.count()})
                    append(all,
                           finished({{&source, &next},
                                     {padding(0, "before", source.count(), 1), step("concat", {{"dim", 0}})},
                                     target.shape,
                                     &source < &next ? 0.1 : 0.4},
                                    target));
            }
        }
        return all;
    }

    Candidates companionsFor(const Unit &target, const Pattern &pattern) const
    {
        constexpr std::size_t nearest = 6;
        Candidates all = kept(target);
        bool hasOwn = false;
        bool followsPattern = false;
        for (std::size_t i = 0; i < pattern.layers.size(); ++i) {
            for (const Unit &source : pattern.layers[i]->units) {
                if (std::ranges::count(pattern.mains, &source) > 0)
                    continue;
                hasOwn = true;
                append(all, aroundRows(target, source));
                if (pattern.along && !followsPattern) {
                    const Candidates along = alongPattern(target, pattern, source, *pattern.mains[i]);
                    followsPattern = !along.empty() && pattern.layers.size() > 1;
                    append(all, along);
                }
                append(all, finished(routeOf(source, (pattern.along ? 0.1 : 0) +
                                                         (source.role == target.role ? 0 : 0.1)),
                                     target));
                for (const Unit *other : biasesLike(source))
                    append(all, finished({{&source, other},
                                          {step("combine", {{"operation", "add"}})},
                                          source.shape,
                                          costOfSum()},
                                         target));
            }
            append(all, aroundKeyBias(target, *pattern.layers[i]));
        }
        for (const Offer &offer : std::span(m_offers).first(std::min(nearest, m_offers.size()))) {
            for (const Unit &source : offer.layer->units) {
                if (std::ranges::count(pattern.layers, offer.layer) == 0)
                    append(all, finished(routeOf(source, (hasOwn ? 1 : 0.3) + offer.cost / 4), target));
            }
        }
        if (isVector(target))
            all.push_back(filled(target, 0, hasOwn ? 0.8 : 0.2));
        return all;
    }

    static Shape withSize(Shape shape, std::size_t axis, std::int64_t size)
    {
        shape[axis] = size;
        return shape;
    }

    const Layer &m_layer;
    const Offers &m_offers;
    const Alignment &m_alignment;
    Hints m_hints;
    Candidates m_all;
};

} // namespace

Candidates candidatesFor(const Layer &layer, const Offers &offers, const Alignment &alignment)
{
    return Generator(layer, offers, alignment).run();
}

} // namespace tensorgraft::proving
