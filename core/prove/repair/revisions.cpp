#include "core/prove/repair/revisions.h"

#include "core/ops/arguments.h"
#include "core/prove/repair/reorderings.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tensorgraft::proving {
namespace {

using Direction = Dataflow::Direction;

/// Whether the way ends by dealing parts out to heads, before which a rotary order belongs.
bool endsByGrouping(const Way &way)
{
    return !way.ops.empty() && way.ops.back().name == "interleave_qkv";
}

void addTo(Ways &ways, const Unit &unit, const Ways &before, const Steps &ops, bool isRotary = false)
{
    for (const std::string &key : unit.keys) {
        Way way = before.at(key);
        // Before a split, a reshape has no target to take its shape from.
        for (OpStep &op : way.ops) {
            if (op.name == "reshape" && !op.arguments.find("shape") && !ops.empty() && ops[0].name == "split")
                op.arguments = Value::Map{{"shape", Value::listOf(unit.shape)}};
        }
        const Steps last = isRotary && endsByGrouping(way) ? Steps{way.ops.back()} : Steps();
        way.ops.resize(way.ops.size() - last.size());
        ways[key] = way.then(ops).then(last);
    }
}

std::optional<std::size_t> axisOfSize(const Unit &unit, std::int64_t size,
                                      std::optional<std::size_t> preferred = {})
{
    if (preferred && unit.shape[*preferred] == size)
        return preferred;
    const auto found = std::ranges::find(unit.shape, size);
    return found == unit.shape.end() ? std::nullopt : std::optional<std::size_t>(found - unit.shape.begin());
}

/// The layer's other units follow the main one where they have such an axis.
void addToCompanions(Ways &ways, const Layer &layer, const Ways &before, std::int64_t size,
                     const Reordering &how)
{
    for (const Unit &unit : std::span(layer.units).subspan(1)) {
        if (const auto axis = axisOfSize(unit, size))
            addTo(ways, unit, before, how.along(*axis), how.forHeads != nullptr);
    }
}

/// The same order for a layer that follows channel by channel, or runs beside. Returns whether it fits.
bool addToOther(Ways &ways, const Layer &other, std::int64_t size, const Reordering &how,
                const Alignment &alignment)
{
    const Ways before = alignment.waysOf(other);
    if (const auto axis = axisOfSize(other.main(), size, other.outputAxis);
        axis && other.outputAxis.value_or(*axis) == *axis) {
        addTo(ways, other.main(), before, how.along(*axis), how.forHeads != nullptr);
        addToCompanions(ways, other, before, size, how);
        return true;
    }
    const Shape &shape = other.main().shape;
    const Steps ops = how.forHeads && !other.mixes && !shape.empty()
                          ? how.forHeads(shape.size() - 1, shape.back())
                          : Steps();
    for (const Unit &unit : other.units) {
        if (!ops.empty() && unit.shape == shape)
            addTo(ways, unit, before, ops);
    }
    return !ops.empty();
}

/// Of all but two axes, from `first` on.
Steps flipping(const Shape &shape, std::size_t first)
{
    constexpr std::int64_t widestKernel = 64;
    Shape axes;
    for (std::size_t axis = first; axis + 2 < shape.size() + first; ++axis) {
        if (shape[axis] > widestKernel)
            return {};
        if (shape[axis] > 1)
            axes.push_back(static_cast<std::int64_t>(axis));
    }
    return axes.empty() ? Steps() : Steps{step("flip", {{"dims", Value::listOf(axes)}})};
}

Steps onPart(OpStep op, const Shape &sizes, std::size_t part, std::size_t axis)
{
    op.when = "part == " + std::to_string(part);
    return {step("split", {{"dim", axis}, {"sizes", Value::listOf(sizes)}}), std::move(op),
            step("concat", {{"dim", axis}})};
}

/// For queries, keys and values along an axis of their own. Empty where the layer has none such.
Ways turnedButForValues(const Layer &layer, const Ways &ways, std::int64_t size, std::size_t axis,
                        const Reordering &how)
{
    Ways turned = ways;
    for (const Unit &unit : layer.units) {
        const std::optional<std::size_t> parts = axisOfSize(unit, 3);
        const std::optional<std::size_t> own = &unit == &layer.main() ? axis : axisOfSize(unit, size);
        if (!parts || !own || parts == own)
            return {};
        addTo(turned, unit, ways, onPart(how.along(*own).at(0), {2, 1}, 0, *parts));
    }
    return turned;
}

using JoinedParts = std::vector<std::pair<ValueId, std::int64_t>>;

/// The values that were joined to the layer's input, through joins of joins, with their sizes.
JoinedParts joinedBefore(const Layer &layer, const Side &side)
{
    constexpr std::size_t mostNodes = 16;
    constexpr std::size_t mostParts = 64;
    const auto passes = [&](NodeId id) { return !mixesChannels(side.flow.node(id)); };
    JoinedParts parts;
    for (const NodeId id : side.flow.walk({layer.nodes[0]}, Direction::Upstream, mostNodes, passes))
        parts = parts.empty() ? side.flow.partsJoinedBy(id) : parts;
    for (auto at = parts.begin(); at != parts.end() && parts.size() < mostParts;) {
        const NodeId maker = side.flow.maker[side.flow.origin(at->first)];
        const JoinedParts inner = maker < 0 ? JoinedParts() : side.flow.partsJoinedBy(maker);
        std::int64_t size = 0;
        for (const auto &[value, own] : inner)
            size += own;
        at = size == at->second ? parts.insert(parts.erase(at), inner.begin(), inner.end()) : at + 1;
    }
    return parts;
}

std::set<double> productsOf(const std::set<double> &factors)
{
    constexpr std::size_t most = 6;
    std::set<double> products = {1};
    const auto end = std::next(factors.begin(), static_cast<std::ptrdiff_t>(std::min(most, factors.size())));
    for (auto a = factors.begin(); a != end; ++a) {
        products.insert(*a);
        for (auto b = a; b != end; ++b)
            products.insert(*a * *b);
    }
    return products;
}

} // namespace

Suspects suspectsBefore(const std::vector<NodeId> &nodes, const Alignment &alignment)
{
    constexpr std::size_t mostNodes = 400;
    constexpr int mostProducts = 8;
    const Side &student = alignment.student();
    const auto layerAt = [&](NodeId id) {
        return student.layers.at[id] < 0 ? nullptr : &student.layers.singles[student.layers.at[id]];
    };
    const auto passes = [&](NodeId id) {
        return !layerAt(id) || !layerAt(id)->mixes || isDepthwise(*layerAt(id)) ||
               layerAt(id)->nodes[0] != id;
    };
    std::vector<NodeId> found = nodes;
    std::ranges::copy(student.flow.walk(nodes, Direction::Upstream, mostNodes, passes),
                      std::back_inserter(found));
    Suspects suspects;
    int products = 0;
    const auto add = [&](const Layer &layer) {
        const bool isWhole = alignment.waysOf(layer).size() == layer.keys().size();
        if (products < mostProducts && isWhole && std::ranges::count(suspects, &layer) == 0) {
            suspects.push_back(&layer);
            products += layer.mixes ? 1 : 0;
        }
    };
    for (const NodeId id : found) {
        for (const Layer &bundle : student.layers.bundles) {
            if (std::ranges::count(bundle.nodes, id) > 0)
                add(bundle);
        }
        if (layerAt(id))
            add(*layerAt(id));
        // A recurrent layer's weights have their layer at the first step.
        for (const std::size_t stored :
             layerAt(id) ? std::vector<std::size_t>() : student.flow.weightsAt[id]) {
            for (const Layer &layer : student.layers.singles) {
                if (layer.main().keys[0] == student.flow.weightKeys[stored])
                    add(layer);
            }
        }
    }
    return suspects;
}

Hints hintsFor(const Layer &layer, const Layer *counterpart, Direction direction, const Alignment &alignment)
{
    Hints hints = hintsAround(layer, alignment.student().flow, alignment.student().layers, direction);
    if (counterpart)
        hints.addShapesOf(
            hintsAround(*counterpart, alignment.teacher().flow, alignment.teacher().layers, direction));
    if (counterpart && direction == Direction::Upstream) {
        const JoinedParts own = joinedBefore(layer, alignment.student());
        const JoinedParts theirs = joinedBefore(*counterpart, alignment.teacher());
        Shape sizes;
        Shape order;
        for (std::size_t i = 0; i < own.size() && own.size() == theirs.size(); ++i) {
            sizes.push_back(theirs[i].second);
            order.push_back(std::ranges::find_if(theirs,
                                                 [&](const auto &part) {
                                                     return alignment.arePartners(own[i].first, part.first);
                                                 }) -
                            theirs.begin());
        }
        if (!std::ranges::is_sorted(order) && inverseOrder(order))
            hints.joins.emplace(sizes, order);
    }
    return hints;
}

Candidates transpositions(const Suspects &suspects, const Alignment &alignment)
{
    Candidates all;
    for (const Layer *layer : suspects) {
        const Shape &shape = layer->main().shape;
        if (!layer->isBlind || shape.size() != 2 || shape[0] != shape[1])
            continue;
        Way way = alignment.ways().at(layer->main().keys[0]);
        if (!way.ops.empty() && way.ops.back().name == "permute")
            way.ops.pop_back();
        else
            way = way.then({step("permute", {{"order", Value::List{1, 0}}})});
        all.push_back({0, {{layer->main().keys[0], std::move(way)}}});
    }
    return all;
}

Ways without(std::string_view op, Ways ways)
{
    for (auto &[key, way] : ways)
        std::erase_if(way.ops, [&](const OpStep &step) { return step.name == op; });
    return ways;
}

std::vector<Ways> withoutAnOrder(const Ways &ways)
{
    std::vector<Ways> all;
    for (const char *name : {"rotary", "swap_blocks", "interleave_qkv", "deinterleave_qkv", "rearrange"}) {
        if (Ways shorter = without(name, ways); signatureOf(shorter) != signatureOf(ways))
            all.push_back(std::move(shorter));
    }
    return all;
}

std::vector<Ways> withFewerTurned(const Ways &ways, const Rooted &student)
{
    const auto narrow = [&](OpStep &op, const Shape &shape, std::int64_t times, bool atEnd) {
        Shape heads = op.arguments.at("heads").isList() ? op.arguments.at("heads").asIntegers()
                                                        : Shape{op.arguments.at("heads").asInteger()};
        const auto axis =
            static_cast<std::size_t>(op.arguments.find("dim") ? op.arguments.at("dim").asInteger() : 0);
        if (heads[0] == 0 || axis >= shape.size() ||
            std::ranges::any_of(heads, [&](std::int64_t count) { return count % times != 0; }))
            return false;
        const std::int64_t turned =
            (op.arguments.find("sizes") ? op.arguments.at("sizes").asIntegers()[0] : shape[axis]) / heads[0];
        std::ranges::for_each(heads, [&](std::int64_t &count) { count /= times; });
        op.arguments.set("heads", heads.size() == 1 ? Value(heads[0]) : Value::listOf(heads));
        op.arguments.set("rotary_dim", turned);
        if (atEnd)
            op.arguments.set("start", (times - 1) * turned);
        return true;
    };
    std::vector<Ways> all;
    for (const auto &[times, atEnd] :
         {std::pair(4, false), {3, false}, {2, false}, {4, true}, {3, true}, {2, true}}) {
        Ways fewer = ways;
        bool changes = false;
        for (auto &[key, way] : fewer) {
            for (OpStep &op : way.ops) {
                if (op.name == "rotary" && !op.arguments.find("rotary_dim") && !op.arguments.find("start"))
                    changes = narrow(op, student.findTensor(key)->shape(), times, atEnd) || changes;
            }
        }
        if (changes)
            all.push_back(std::move(fewer));
    }
    return all;
}

Ways withOrdersOf(const Ways &chosen, Ways ways)
{
    for (auto &[key, way] : ways) {
        const Steps &ops = chosen.at(key).ops;
        const auto first = std::find_if(ops.rbegin(), ops.rend(), [](const OpStep &op) {
            return op.name != "swap_blocks" && op.name != "rotary";
        });
        way = way.then({first.base(), ops.end()});
    }
    return ways;
}

Candidates reorderedOutputs(const Layer &layer, const Ways &ways, const Suspects &others, const Hints &hints,
                            CostRange range, const Alignment &alignment)
{
    const Unit &main = layer.main();
    Candidates all;

    for (std::size_t axis = 0; axis < main.shape.size(); ++axis) {
        const std::int64_t size = main.shape[axis];
        if (layer.outputAxis.value_or(axis) != axis || size == 1)
            continue;
        for (const Reordering &how : reorderingsOf(size, hints)) {
            const double cost = how.cost + (layer.mixes ? 0 : 0.8);
            if (cost < range.least || cost >= range.most)
                continue;
            Ways alone = ways;
            addTo(alone, main, ways, how.along(axis), how.forHeads != nullptr);
            addToCompanions(alone, layer, ways, size, how);
            all.push_back({cost, alone});
            if (Ways stacked = how.forHeads ? turnedButForValues(layer, ways, size, axis, how) : Ways();
                !stacked.empty())
                all.push_back({cost - 0.03, std::move(stacked)});

            Ways followed = alone;
            Ways together = alone;
            Ways both = alone;
            for (const Layer *other : others) {
                if (other == &layer || alone.contains(other->main().keys[0]))
                    continue;
                if (other->mixes && !isDepthwise(*other)) {
                    addToOther(together, *other, size, how, alignment);
                    addToOther(both, *other, size, how, alignment);
                } else if (other->nodes[0] > layer.nodes[0]) {
                    // Each by itself too: the queries' norm goes with the queries alone.
                    if (Ways one = alone; addToOther(one, *other, size, how, alignment))
                        all.push_back({cost + 0.01, std::move(one)});
                    addToOther(followed, *other, size, how, alignment);
                    addToOther(both, *other, size, how, alignment);
                }
            }
            for (Ways *wider : {&followed, &together, &both}) {
                if (wider->size() > alone.size())
                    all.push_back({cost + 0.02, std::move(*wider)});
            }
        }
    }
    return all;
}

Candidates reorderedInputs(const Layer &layer, const Ways &ways, const Hints &hints)
{
    const Unit &main = layer.main();
    Candidates all;
    constexpr std::int64_t mostTokens = 5;
    // The window's axes come last, or for other libraries than torch first.
    for (const std::size_t first : {2, 0}) {
        if (const Steps flips = flipping(main.shape, first);
            layer.mixes && !flips.empty() && (first > 0 || !layer.outputAxis))
            addTo(all.emplace_back(Candidate{0.1, ways}).ways, main, ways, flips);
    }
    for (std::size_t axis = 0; axis < main.shape.size(); ++axis) {
        const std::int64_t size = main.shape[axis];
        if (axis >= 2 && layer.mixes && layer.outputAxis)
            continue;
        // A table of positions may begin with class tokens, and have its grid after them.
        for (std::int64_t tokens = 1;
             !layer.mixes && main.shape.size() > 1 && tokens <= mostTokens && tokens < size; ++tokens) {
            for (const std::int64_t rows : hints.sizes) {
                if ((size - tokens) % rows == 0 && hints.sizes.contains((size - tokens) / rows))
                    addTo(all.emplace_back(Candidate{0.4, ways}).ways, main, ways,
                          onPart(matching::regroupingStep(axis, true, {{"g", rows}, {"d", 1}}),
                                 {tokens, size - tokens}, 1, axis));
            }
        }
        const bool isPerChannel = !layer.mixes || isDepthwise(layer);
        for (const Reordering &how : !isPerChannel && layer.outputAxis == axis ? std::vector<Reordering>()
                                                                               : reorderingsOf(size, hints)) {
            if (how.forHeads)
                continue;
            Ways &changed = all.emplace_back(Candidate{how.cost, ways}).ways;
            addTo(changed, main, ways, how.along(axis));
            if (isPerChannel)
                addToCompanions(changed, layer, ways, size, how);
        }
    }
    return all;
}

Candidates offset(const Layer &layer, const Ways &ways, const Hints &hints)
{
    constexpr std::size_t mostParts = 9;
    const Unit &bias = layer.units.back();
    if (bias.shape.size() != 1 || (layer.mixes && layer.units.size() == 1))
        return {};
    std::set<std::size_t> counts;
    for (const Shape &cut : hints.cuts) {
        if (cut.size() <= mostParts && std::ranges::count(cut, cut[0]) == std::ssize(cut) &&
            bias.count() % std::ssize(cut) == 0)
            counts.insert(cut.size());
    }
    Candidates all;
    for (const int amount : {1, -1}) {
        const OpStep add = step("add", {{"amount", amount}});
        addTo(all.emplace_back(Candidate{0.3, ways}).ways, bias, ways, {add});
        for (const std::size_t count : counts) {
            for (std::size_t part = 0; part < count; ++part)
                addTo(all.emplace_back(Candidate{0.1, ways}).ways, bias, ways,
                      onPart(add, Shape(count, bias.count() / static_cast<std::int64_t>(count)), part, 0));
        }
    }
    return all;
}

Candidates rescaled(const Layer &layer, const Ways &ways, const Layer *counterpart,
                    const Alignment &alignment)
{
    const Side &student = alignment.student();
    const Side &teacher = alignment.teacher();
    Candidates all;
    for (const Direction direction : {Direction::Downstream, Direction::Upstream}) {
        const Hints own = hintsAround(layer, student.flow, student.layers, direction);
        const Hints theirs =
            counterpart ? hintsAround(*counterpart, teacher.flow, teacher.layers, direction) : Hints();
        std::map<float, std::pair<double, double>> factors;
        const auto doubtOf = [](double product, const Hints &hints) {
            return product == 1                      ? (hints.factors.empty() ? 0 : 0.2)
                   : hints.factors.contains(product) ? 0
                                                     : 0.4;
        };
        for (const double wanted : productsOf(theirs.factors)) {
            for (const double applied : productsOf(own.factors)) {
                const std::pair entry(doubtOf(wanted, theirs) + doubtOf(applied, own), wanted / applied);
                auto &known = factors.try_emplace(static_cast<float>(entry.second), entry).first->second;
                known = std::min(known, entry);
            }
        }
        for (const auto &[rounded, entry] : factors) {
            const auto [cost, factor] = entry;
            if (std::abs(factor - 1) < 1e-6)
                continue;
            const OpStep scale = step("scale", {{"factor", factor}});
            // A factor on the input leaves the bias as it is.
            Ways &whole = all.emplace_back(Candidate{cost, ways}).ways;
            for (const Unit &unit :
                 std::span(layer.units).first(direction == Direction::Upstream ? 1 : layer.units.size())) {
                if (!unit.role.starts_with("running_"))
                    addTo(whole, unit, ways, {scale});
            }
            // Of a fused projection, one part alone: most often the queries.
            const std::size_t axis = layer.outputAxis.value_or(0);
            const std::int64_t size = layer.main().shape.empty() ? 0 : layer.main().shape[axis];
            std::set<Shape> cuts = own.cuts;
            if (own.sizes.contains(3))
                cuts.insert(Shape(3, size / 3));
            for (const Shape &sizes : direction == Direction::Downstream ? cuts : std::set<Shape>()) {
                for (std::size_t part = 0; part < sizes.size() && sizes.size() <= 4 &&
                                           std::reduce(sizes.begin(), sizes.end()) == size;
                     ++part) {
                    const Reordering one{0, [&](std::size_t dim) { return onPart(scale, sizes, part, dim); }};
                    Ways &changed =
                        all.emplace_back(
                               Candidate{cost + (part == 0 && sizes.size() == 3 ? 0.05 : 0.25), ways})
                            .ways;
                    addTo(changed, layer.main(), ways, one.along(axis));
                    addToCompanions(changed, layer, ways, size, one);
                }
            }
        }
    }
    return all;
}

} // namespace tensorgraft::proving
