#include "core/prove/repair/folds.h"

#include "core/prove/repair/routes.h"

#include "core/prove/trace/hints.h"
#include <algorithm>

namespace tensorgraft::proving {
namespace {

constexpr double usualEpsilon = 1e-5;

/// Its weight, bias, mean and variance; empty for any other layer.
std::vector<const Unit *> batchNormOf(const Layer &layer)
{
    std::vector<const Unit *> units;
    for (const char *role : {"weight", "bias", "running_mean", "running_var"})
        units.push_back(unitWith(role, layer));
    return std::ranges::count(units, nullptr) == 0 && layer.units.size() == units.size() ? units
                                                                                         : decltype(units)();
}

const Unit *biasOf(const Layer &product)
{
    return product.units.size() == 2 ? &product.units[1] : nullptr;
}

/// Adds the weight's route, with that of the bias where the student has one.
void addFold(Candidates &all, const Layer &layer, const Route &weight, const std::optional<Route> &bias)
{
    std::vector<Candidates> lists = {finished(weight, layer.main())};
    if (const Unit *target = biasOf(layer))
        lists.push_back(bias ? finished(*bias, *target) : Candidates{filled(*target, 0, 0)});
    addCombinations(all, std::move(lists), 4);
}

/// Weight norm under names that no library uses.
void addWeightNormFolds(Candidates &all, const Layer &layer, const Offer &product)
{
    const Unit &direction = product.layer->main();
    for (const Unit &magnitude : std::span(product.layer->units).subspan(1)) {
        if (magnitude.shape.size() != direction.shape.size() || !isVector(magnitude))
            continue;
        const auto bias = std::ranges::find_if(product.layer->units,
                                               [](const Unit &unit) { return unit.shape.size() == 1; });
        addFold(all, layer, {{&magnitude, &direction}, {{"fold_weight_norm"}}, direction.shape, product.cost},
                bias == product.layer->units.end() ? std::nullopt : std::optional(routeOf(*bias, 0)));
    }
}

/// An adapter whose scale no config states. The code does.
void addAdapterMerges(Candidates &all, const Layer &layer, const Offer &base, const Side &teacher)
{
    const Unit &weight = base.layer->main();
    const auto isNarrow = [&](const Layer &half) {
        return half.mixes && half.units.size() == 1 && half.main().count() < weight.count();
    };
    for (const Layer &down : teacher.layers.singles) {
        for (const Layer &up : down.input == base.layer->input && isNarrow(down)
                                   ? std::span(teacher.layers.singles)
                                   : std::span<const Layer>()) {
            if (up.input != down.output || !isNarrow(up))
                continue;
            std::set<double> scales =
                hintsAround(up, teacher.flow, teacher.layers, Dataflow::Direction::Downstream).factors;
            scales.insert(1);
            for (const double scale : scales) {
                Route route{{&weight, &down.main(), &up.main()},
                            {step("merge_lora", {{"scale", scale}})},
                            weight.shape,
                            base.cost - 0.05};
                if (base.layer->outputAxis == 1U)
                    route.ops[0].arguments.set("fan_in_fan_out", true);
                const Unit *bias = biasOf(*base.layer);
                addFold(all, layer, route, bias ? std::optional(routeOf(*bias, 0)) : std::nullopt);
            }
        }
    }
}

/// A table with the one row that the teacher adds beside it, such as that of the first token type.
void addTableSums(Candidates &all, const Layer &layer, const Offers &offers)
{
    constexpr std::size_t nearest = 4;
    constexpr std::int64_t mostRows = 2;
    std::vector<std::pair<double, const Unit *>> tables;
    for (const Offer &offer : std::span(offers).first(std::min(nearest, offers.size()))) {
        for (const Unit &unit : offer.layer->units)
            tables.emplace_back(offer.cost, &unit);
    }
    for (const auto &[cost, table] : tables) {
        for (const auto &[rowCost, row] : tables) {
            // A class token with its row of the positions.
            const std::size_t axis = row->shape.size() - 2;
            if (table->shape == layer.main().shape && row->shape.size() >= 2 &&
                table->shape.size() == row->shape.size() && table->shape.back() == row->shape.back() &&
                table->shape[axis] < row->shape[axis]) {
                OpStep first = step("slice", {{"dim", axis}, {"stop", table->shape[axis]}});
                first.when = "part == 1";
                append(all, finished({{table, row},
                                      {first, step("combine", {{"operation", "add"}})},
                                      table->shape,
                                      0.4 + cost},
                                     layer.main()));
            }
            if (table == row || table->shape.size() < 2 || row->shape.size() != 2 ||
                row->shape[0] > mostRows || row->shape[1] != table->shape.back())
                continue;
            Route sum{{table, row}, {}, table->shape, 0.8 + (cost + rowCost) / 2};
            if (row->shape[0] > 1)
                sum.ops.push_back({"select", Value::Map{{"indices", Value::List{0}}}, "part == 1"});
            sum.ops.push_back(step("combine", {{"operation", "add"}}));
            std::ranges::move(finished(sum, layer.main()), std::back_inserter(all));
        }
    }
}

/// A frozen batch norm that is stored as a scale and a shift.
void addAffineNorms(Candidates &all, const Layer &layer, const Offers &offers, const Side &teacher)
{
    for (const Offer &offer : offers) {
        const std::vector<const Unit *> norm = batchNormOf(*offer.layer);
        if (norm.empty())
            continue;
        const auto into = [&](const char *what) {
            const double epsilon =
                numberArgument(teacher.flow.node(offer.layer->nodes[0]), "eps").value_or(usualEpsilon);
            return Route{norm,
                         {step("fold_batch_norm", {{"into", what}, {"eps", epsilon}})},
                         norm[0]->shape,
                         offer.cost / 2};
        };
        addFold(all, layer, into("weight"), into("bias"));
        addFold(all, layer, into("bias"), into("weight"));
    }
}

void addIdentityNorms(Candidates &all, const Layer &layer, const Offers &offers, const Alignment &alignment)
{
    const std::vector<const Unit *> own = batchNormOf(layer);
    const std::optional<double> epsilon =
        numberArgument(alignment.student().flow.node(layer.nodes[0]), "eps");
    if (own.empty() || !epsilon)
        return;
    Candidates biases = {filled(*own[1], 0, 0.8)};
    for (const Offer &offer : offers) {
        if (const Unit *bias = offer.layer->mixes ? biasOf(*offer.layer) : nullptr)
            std::ranges::move(finished(routeOf(*bias, offer.cost / 2), *own[1]), std::back_inserter(biases));
    }
    addCombinations(
        all, {{filled(*own[0], 1, 0.4)}, biases, {filled(*own[2], 0, 0)}, {filled(*own[3], 1 - *epsilon, 0)}},
        4);
}

/// The value with which a norm's weight of that role changes nothing.
std::optional<double> neutralFor(const Unit &unit, const GraphNode &norm)
{
    if (unit.role == "running_var")
        return numberArgument(norm, "eps") ? std::optional(1 - numberArgument(norm, "eps").value_or(0))
                                           : std::nullopt;
    if (unit.role == "weight")
        return 1;
    return unit.role == "bias" || unit.role == "running_mean" ? std::optional(0.0) : std::nullopt;
}

/// One model adds what the other subtracts, or multiplies where it divides.
std::optional<Route> inverseFor(const Unit &unit, const Layer &own, const Layer &theirs)
{
    for (const auto &[a, b] : {std::pair("bias", "running_mean"), {"weight", "divisor"}}) {
        const char *other = unit.role == a ? b : unit.role == b ? a : nullptr;
        const Unit *source = other && !unitWith(other, own) ? unitWith(other, theirs) : nullptr;
        const bool isShift = unit.role == "bias" || unit.role == "running_mean";
        if (source)
            return Route{{source},
                         {isShift ? OpStep{"negate"} : step("power", {{"exponent", -1}})},
                         source->shape,
                         0.3};
    }
    return std::nullopt;
}

/// Each of a norm's weights from the one with its role, also where the teacher's norm has fewer. The bias of
/// the product before may go into the mean.
void addNormsByRole(Candidates &all, const Layer &layer, const Offer &offer, const Alignment &alignment)
{
    const Side &teacher = alignment.teacher();
    const NodeId maker = offer.layer->input < 0 ? -1 : teacher.flow.maker[offer.layer->input];
    const int before = maker < 0 ? -1 : teacher.layers.at[maker];
    const Unit *bias = before >= 0 && teacher.layers.singles[before].mixes
                           ? biasOf(teacher.layers.singles[before])
                           : nullptr;
    std::vector<Candidates> lists;
    std::size_t taken = 0;
    for (const Unit &unit : layer.units) {
        const Unit *source = unitWith(unit.role, *offer.layer);
        if (const std::optional<Route> inverse =
                source ? std::nullopt : inverseFor(unit, layer, *offer.layer)) {
            lists.push_back(finished(*inverse, unit));
            ++taken;
            continue;
        }
        const std::optional<double> neutral = neutralFor(unit, alignment.student().flow.node(layer.nodes[0]));
        if (!neutral && !source)
            return;
        lists.push_back(source ? finished(routeOf(*source, 0), unit)
                               : Candidates{filled(unit, neutral.value_or(0), 0.1)});
        if (source && bias && unit.role == "running_mean" && bias->shape == source->shape)
            append(lists.back(),
                   finished({{source, bias},
                             {step("combine", {{"operation", "subtract"}})},
                             source->shape,
                             alignment.arePartners(layer.input, offer.layer->input) ? 0.5 : 0.05},
                            unit));
        taken += source ? 1 : 0;
    }
    Candidates found;
    if (taken == offer.layer->units.size())
        addCombinations(found, std::move(lists), 2);
    append(all, std::move(found), offer.cost);
}

} // namespace

Candidates foldsFor(const Layer &layer, const Offers &offers, const Alignment &alignment)
{
    const Side &teacher = alignment.teacher();
    Candidates all;
    addIdentityNorms(all, layer, offers, alignment);
    for (const Offer &offer : offers) {
        if (!layer.mixes && !offer.layer->mixes && layer.units.size() > 1)
            addNormsByRole(all, layer, offer, alignment);
    }
    if (!layer.mixes && layer.units.size() == 2)
        addAffineNorms(all, layer, offers, teacher);
    if (!layer.mixes && layer.units.size() == 1)
        addTableSums(all, layer, offers);
    if (!layer.mixes || layer.units.size() > 2)
        return all;
    for (const Offer &product : offers) {
        if (!product.layer->mixes ||
            product.layer->main().count() != countNeeded(product.layer->main(), layer.main()))
            continue;
        addAdapterMerges(all, layer, product, teacher);
        addWeightNormFolds(all, layer, product);
    }
    return all;
}

} // namespace tensorgraft::proving
