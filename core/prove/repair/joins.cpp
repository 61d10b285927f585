#include "core/prove/repair/joins.h"

#include "core/match/names/numbered_key.h"
#include "core/prove/repair/reorderings.h"

#include <algorithm>

namespace tensorgraft::proving {
namespace {

constexpr std::size_t mostJoined = 6;

class Joiner {
public:
    Joiner(const Layer &layer, const Offers &offers, const Offers &derived, const Hints &hints)
        : m_layer(layer), m_offers(offers), m_derived(derived), m_hints(hints)
    {
    }

    Patterns run()
    {
        using enum DerivedLayer::Kind;
        addSubsetsOf(m_offers, false);
        for (const DerivedLayer::Kind kind :
             {Prepared, WithAfter, WithBefore, WithBoth, FirstInput, LaterInput})
            addSubsetsOf(offersOfKind(kind), true);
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
        return std::move(m_all);
    }

private:
    /// Where a layer has a derived one of that kind, that takes its place.
    Offers offersOfKind(DerivedLayer::Kind kind) const
    {
        Offers offers;
        std::ranges::copy_if(m_derived, std::back_inserter(offers),
                             [&](const Offer &offer) { return offer.derived->kind == kind; });
        const Offers derived = offers;
        std::ranges::copy_if(m_offers, std::back_inserter(offers), [&](const Offer &offer) {
            return !derived.empty() && std::ranges::none_of(derived, [&](const Offer &other) {
                return other.layer->main().keys == offer.layer->main().keys;
            });
        });
        std::ranges::stable_sort(offers, {}, &Offer::cost);
        return offers;
    }

    void addSubsetsOf(const Offers &offers, bool needsDerived)
    {
        constexpr std::size_t poolSize = 9;
        std::map<std::int64_t, Offers> pools;
        for (const Offer &offer : offers) {
            const Unit &source = offer.layer->main();
            Offers &pool = pools[source.members()];
            if (pool.size() < poolSize && source.count() < countNeeded(source, m_layer.main()) &&
                (isVector(source) == isVector(m_layer.main()) ||
                 (isVector(source) && !m_layer.mixes && !offer.layer->mixes)))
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
                if (chosen.size() <= mostJoined &&
                    (!needsDerived || std::ranges::any_of(chosen, &Offer::derived)) &&
                    count == countNeeded(chosen[0].layer->main(), m_layer.main()))
                    addJoinsOf(chosen);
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
            constexpr int mostOthers = 12;
            int others = 0;
            const bool triesOthers = inOrder.cost < dearest;
            const std::size_t parts = inOrder.mains.size();
            for (const auto &[turns, order] : ordersOf(triesOthers && parts <= mostJoined ? parts : 0)) {
                Pattern join = inOrder;
                Shape sizes;
                for (std::size_t place = 0; place < parts; ++place) {
                    join.layers[place] = inOrder.layers[order.empty() ? place : order[place]];
                    join.mains[place] = inOrder.mains[order.empty() ? place : order[place]];
                    sizes.push_back(join.mains[place]->shape[axis]);
                }
                // Of many parts, only the orders are tried that the student's code cuts so.
                const bool isCut =
                    m_hints.cuts.contains(sizes) && std::ranges::count(sizes, sizes[0]) < std::ssize(sizes);
                if (parts > mostPermuted && turns > 0 && (!isCut || ++others > mostOthers))
                    continue;
                join.cost -= isCut && parts > 3 ? 0.2 : 0;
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
        m_all.push_back(join);
        if (join.mains[0]->members() > m_layer.main().members()) {
            Pattern partByPart = join;
            partByPart.joinsMembersFirst = true;
            m_all.push_back(partByPart);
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
                m_all.push_back(join);
        }
        for (const auto &[cost, groups] : groupCountsFor(sizes, m_hints)) {
            join.cost = base + cost;
            join.along = [sizes, count = groups](std::size_t dim) {
                return Steps{step("concat", {{"dim", dim}}), *regrouping(sizes, count, dim, false)};
            };
            if (triesOthers)
                m_all.push_back(join);
        }
    }

    const Layer &m_layer;
    const Offers &m_offers;
    const Offers &m_derived;
    const Hints &m_hints;
    Patterns m_all;
};

} // namespace

Patterns joinsFor(const Layer &layer, const Offers &offers, const Offers &derived, const Hints &hints)
{
    return Joiner(layer, offers, derived, hints).run();
}

} // namespace tensorgraft::proving
