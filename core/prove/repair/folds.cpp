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

/// The same, or where the student has one of a few equal parts along that axis, for each of them.
void addFoldInParts(Candidates &all, const Layer &layer, const Route &weight,
                    const std::optional<Route> &bias, std::size_t axis)
{
    const std::int64_t needed = countNeeded(*weight.sources[0], layer.main());
    const std::int64_t parts = needed == 0 ? 0 : elementCount(weight.shape) / needed;
    if (parts == 1)
        addFold(all, layer, weight, bias);
    const auto partOf = [&](Route route, std::size_t dim, std::int64_t part) {
        const std::int64_t size = route.shape[dim] /= parts;
        route.ops.push_back(
            step("slice", {{"dim", dim}, {"start", part * size}, {"stop", (part + 1) * size}}));
        route.cost += 0.1;
        return route;
    };
    for (std::int64_t part = 0; part < parts && parts > 1 && weight.shape[axis] % parts == 0; ++part)
        addFold(all, layer, partOf(weight, axis, part),
                bias ? std::optional(partOf(*bias, 0, part)) : std::nullopt);
}

void addBatchNormFolds(Candidates &all, const Layer &layer, const Offer &product, const Layer &norm,
                       double epsilon)
{
    const Unit &weight = product.layer->main();
    const auto routeInto = [&](const char *what, const Unit *own, const Shape &shape) {
        Route route{batchNormOf(norm), {step("fold_batch_norm", {{"into", what}, {"eps", epsilon}})}, shape};
        if (own)
            route.sources.push_back(own);
        return route;
    };
    for (std::size_t axis = 0; axis < weight.shape.size(); ++axis) {
        if (weight.shape[axis] != norm.main().count() || product.layer->outputAxis.value_or(axis) != axis)
            continue;
        Route route = routeInto("weight", &weight, weight.shape);
        route.cost = product.cost + 0.15;
        if (axis > 0)
            route.ops[0].arguments.set("dim", axis);
        addFoldInParts(all, layer, route, routeInto("bias", biasOf(*product.layer), norm.main().shape), axis);
    }
}

/// `scale` multiplies the product's outputs, or else its inputs.
void addScaleFolds(Candidates &all, const Layer &layer, const Offer &product, const Unit &scale, bool isAfter)
{
    const auto times = [&](const Unit &source, std::size_t axis, double offset) {
        Shape aligned(source.shape.size() - axis, 1);
        aligned[0] = scale.count();
        Route route{{&source, &scale}, {}, source.shape};
        if (offset != 0)
            route.ops.push_back({"add", Value::Map{{"amount", offset}}, "part == 1"});
        if (aligned != scale.shape)
            route.ops.push_back({"reshape", Value::Map{{"shape", Value::listOf(aligned)}}, "part == 1"});
        route.ops.push_back(step("combine", {{"operation", "multiply"}}));
        return route;
    };
    const Unit &weight = product.layer->main();
    const Unit *bias = biasOf(*product.layer);
    for (std::size_t axis = 0; axis < weight.shape.size(); ++axis) {
        const std::optional<std::size_t> outputs = product.layer->outputAxis;
        if (scale.count() == 1
                ? axis > 0
                : weight.shape[axis] != scale.count() || (outputs && (axis == *outputs) != isAfter))
            continue;
        for (const double offset : {0, 1}) {
            Route route = times(weight, axis, offset);
            route.cost = (isAfter ? product.cost : product.cost / 2) + 0.5 + offset;
            addFoldInParts(all, layer, route,
                           !bias || bias->shape.empty()
                               ? std::nullopt
                               : std::optional(isAfter ? times(*bias, 0, offset) : routeOf(*bias, 0)),
                           outputs.value_or(isAfter ? axis : weight.shape.size() - 1 - axis));
        }
    }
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

} // namespace

Candidates foldsFor(const Layer &layer, const Offers &offers, const Alignment &alignment)
{
    const Side &teacher = alignment.teacher();
    Candidates all;
    addIdentityNorms(all, layer, offers, alignment);
    if (!layer.mixes && layer.units.size() == 2)
        addAffineNorms(all, layer, offers, teacher);
    if (!layer.mixes && layer.units.size() == 1)
        addTableSums(all, layer, offers);
    if (!layer.mixes || layer.units.size() > 2)
        return all;
    for (const Offer &product : offers) {
        constexpr std::int64_t mostParts = 4;
        const std::int64_t count = product.layer->main().count();
        const std::int64_t needed = countNeeded(product.layer->main(), layer.main());
        if (!product.layer->mixes || needed == 0 || count % needed != 0 || count / needed > mostParts)
            continue;
        addAdapterMerges(all, layer, product, teacher);
        addWeightNormFolds(all, layer, product);
        for (const Layer &other : teacher.layers.singles) {
            const bool isAfter = other.input == product.layer->output;
            if (other.mixes || (!isAfter && other.output != product.layer->input))
                continue;
            if (isAfter && !batchNormOf(other).empty())
                addBatchNormFolds(
                    all, layer, product, other,
                    numberArgument(teacher.flow.node(other.nodes[0]), "eps").value_or(usualEpsilon));
            else if (other.units.size() == 1)
                addScaleFolds(all, layer, product, other.main(), isAfter);
        }
    }
    return all;
}

} // namespace tensorgraft::proving
