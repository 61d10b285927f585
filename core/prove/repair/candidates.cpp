#include "core/prove/repair/candidates.h"

#include "core/prove/repair/companions.h"
#include "core/prove/repair/folds.h"
#include "core/prove/repair/joins.h"
#include "core/prove/repair/parts.h"

#include <algorithm>

namespace tensorgraft::proving {
namespace {

class Generator {
public:
    Generator(const Layer &layer, const Offers &offers, const Offers &derived, const Alignment &alignment)
        : m_layer(layer), m_offers(offers), m_derived(derived), m_alignment(alignment),
          m_companions(layer, offers, derived, alignment.student()),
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
                append(m_all, m_companions.sumsFor(whole));
                for (std::size_t axis = 0; axis < source.shape.size(); ++axis) {
                    addEach(partsOf(whole, axis, m_layer, m_hints, m_alignment.teacher()));
                    addEach(enlargementsOf(whole, axis, m_layer, m_hints));
                }
            }
        }
        for (const Offer &offer : m_derived) {
            const Pattern whole{{offer.layer}, {&offer.layer->main()}, offer.cost};
            add(whole);
            for (std::size_t axis = 0; axis < offer.layer->main().shape.size(); ++axis) {
                if (offer.layer->outputAxis.value_or(axis) == axis ||
                    offer.derived->kind == DerivedLayer::Kind::Prepared)
                    addEach(partsOf(whole, axis, m_layer, m_hints, m_alignment.teacher()));
            }
        }
        addEach(joinsFor(m_layer, m_offers, m_derived, m_hints));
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

    void addEach(const Patterns &patterns)
    {
        for (const Pattern &pattern : patterns)
            add(pattern);
    }

    void addWithCompanions(const Candidates &mains, const Pattern &pattern)
    {
        if (mains.empty())
            return;
        std::vector<Candidates> lists = {mains};
        for (const Unit &unit : std::span(m_layer.units).subspan(1))
            lists.push_back(m_companions.forUnit(unit, pattern));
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
        for (const Steps &ops : std::initializer_list<Steps>{{{"negate"}},
                                                             {{"negate"}, step("add", {{"amount", 1}})},
                                                             {{"exp"}},
                                                             {{"log"}},
                                                             {{"exp"}, {"negate"}},
                                                             {{"negate"}, {"log"}},
                                                             {{"negate"}, {"exp"}},
                                                             {step("power", {{"exponent", -1}})}})
            add(whole, ops);
    }

    /// For a layer that the teacher does without, and for a buffer that the student makes itself.
    void addConstants()
    {
        Candidates mains = m_companions.kept(m_layer.main());
        if (!m_layer.mixes) {
            mains.push_back(filled(m_layer.main(), 1, 1.5));
            mains.push_back(filled(m_layer.main(), 0, 1.6));
        }
        addWithCompanions(mains, {});
    }

    const Layer &m_layer;
    const Offers &m_offers;
    const Offers &m_derived;
    const Alignment &m_alignment;
    Companions m_companions;
    Hints m_hints;
    Candidates m_all;
};

} // namespace

Candidates candidatesFor(const Layer &layer, const Offers &offers, const Offers &derived,
                         const Alignment &alignment)
{
    return Generator(layer, offers, derived, alignment).run();
}

} // namespace tensorgraft::proving
