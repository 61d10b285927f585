#include "core/prove/trace/layers.h"

#include "core/match/names/numbered_key.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <span>

namespace tensorgraft::proving {
namespace {

using matching::NumberedKey;
using Family = std::vector<std::string>;

/// In the words of torch's norms, for a vector that a norm or a bias is written out with.
const char *roleInFormula(const Dataflow &flow, NodeId id, ValueId weight)
{
    constexpr std::size_t longest = 12;
    const auto isOnTheWay = [&](NodeId before) { return !flow.isActiveNode(before); };
    std::vector<NodeId> nodes = flow.walk({id}, Dataflow::Direction::Upstream, longest, isOnTheWay);
    std::erase_if(nodes, std::not_fn(isOnTheWay));
    nodes.push_back(id);
    std::ranges::sort(nodes);
    std::set<ValueId> made = {weight};
    for (const NodeId at : nodes) {
        const GraphNode &node = flow.node(at);
        if (std::ranges::none_of(flow.data[at], [&](ValueId value) { return made.contains(value); }))
            continue;
        if (isOneOf(node, {"sqrt", "rsqrt"}) || std::abs(numberArgument(node, "exponent").value_or(0)) == 0.5)
            return "running_var";
        if (isOneOf(node, {"sub"}) && made.contains(valueArgument(node, "other").value_or(-1)))
            return "running_mean";
        made.insert(node.results.begin(), node.results.end());
    }
    if (isOneOf(flow.node(id), {"div"}))
        return "divisor";
    return isOneOf(flow.node(id), {"mul"})          ? "weight"
           : isOneOf(flow.node(id), {"add", "sub"}) ? "bias"
                                                    : nullptr;
}

std::string roleAt(const Dataflow &flow, NodeId id, ValueId weight, const std::string &key)
{
    const GraphNode &node = flow.node(id);
    for (const char *name : {"weight", "bias", "running_mean", "running_var"}) {
        if (const auto given = valueArgument(node, name); given && flow.origin(*given) == weight)
            return name;
    }
    const bool isOfChannels = isVector({{key}, flow.shapeOf(weight)});
    if (isOfChannels && isOneOf(node, {"addmm"}))
        return "bias";
    const char *role = isOfChannels && isPointwise(node) ? roleInFormula(flow, id, weight) : nullptr;
    return std::string(role ? role : matching::lastSegment(key));
}

std::optional<std::size_t> outputAxisOf(const Dataflow &flow, NodeId id, const Unit &main)
{
    const GraphNode &node = flow.node(id);
    if (main.shape.size() == 1)
        return 0;
    const auto isDirect = [&](const char *name) {
        const std::optional<ValueId> given = valueArgument(node, name);
        return given && flow.maker[*given] < 0 && flow.shapeOf(*given) == main.shape;
    };
    if (isDirect("weight") && node.op.starts_with("aten.") && opName(node) != "convolution")
        return opName(node) == "embedding" || opName(node).starts_with("conv_transpose") ? 1 : 0;
    return mixesChannels(node) && (isDirect("mat2") || isDirect("other"))
               ? std::optional(main.shape.size() - 1)
               : std::nullopt;
}

/// The layer that this node goes on with, by adding its bias or as the next step of a norm; or null.
Layer *continuedBy(const Dataflow &flow, Layers &layers, NodeId id, const Layer &next)
{
    // The chosen experts' biases go with their kernels.
    const auto picks = [&](NodeId node) { return isOneOf(flow.node(node), {"index", "index_select"}); };
    if (const Shape &bias = next.main().shape;
        picks(id) && next.input >= 0 && bias.size() == 2 && next.units.size() == 1) {
        const auto kernels = std::ranges::find_if(layers.singles, [&](const Layer &layer) {
            const Shape &shape = layer.main().shape;
            return layer.input == next.input && picks(layer.nodes[0]) && layer.units.size() == 1 &&
                   shape.size() == 3 && shape[0] == bias[0] && (shape[1] == bias[1] || shape[2] == bias[1]);
        });
        return kernels == layers.singles.end() ? nullptr : &*kernels;
    }
    if (!isOneOf(flow.node(id), {"add", "sub", "mul", "div"}) || next.input < 0 || flow.maker[next.input] < 0)
        return nullptr;
    const int before = layers.at[flow.maker[next.input]];
    if (before < 0 || flow.users[next.input].size() > 1)
        return nullptr;
    Layer &layer = layers.singles[before];
    const GraphNode &first = flow.node(layer.nodes[0]);
    if (!layer.mixes)
        return isPointwise(first) && isVector(layer.main()) && next.main().count() == layer.main().count()
                   ? &layer
                   : nullptr;
    const auto addend =
        std::ranges::find_if(flow.data[id], [&](ValueId value) { return !flow.isActive[value]; });
    const auto axesOf = [](const Shape &shape) {
        return std::ranges::count_if(shape, [](std::int64_t size) { return size != 1; });
    };
    const bool isBias = opName(flow.node(id)) == "add" && next.main().count() < layer.main().count() &&
                        (axesOf(flow.shapeOf(*addend)) <= 1 ||
                         (opName(first) != "linear" && !opName(first).starts_with("conv") &&
                          axesOf(next.main().shape) < axesOf(layer.main().shape)));
    return isBias && layer.units.size() == 1 && !isOneOf(first, {"embedding", "index", "index_select"})
               ? &layer
               : nullptr;
}

/// Keys of one shape and depth that differ in one number, which runs from 0. By their first member.
std::multimap<std::string, Family> familiesOf(const std::map<std::string, std::pair<int, Shape>> &places)
{
    using Signature = std::tuple<std::string, matching::Numbers, std::pair<int, Shape>>;
    std::map<Signature, std::map<std::int64_t, std::string>> groups;
    for (const auto &[key, place] : places) {
        const NumberedKey numbered(key);
        for (std::size_t at = 0; at < numbered.numbers.size(); ++at) {
            matching::Numbers others = numbered.numbers;
            others[at] = -1;
            groups[{numbered.skeleton, others, place}][numbered.numbers[at]] = key;
        }
    }
    std::multimap<std::string, Family> families;
    for (const auto &[signature, members] : groups) {
        if (members.size() < 2 || members.begin()->first != 0 ||
            members.rbegin()->first != std::ssize(members) - 1)
            continue;
        Family &family = families.emplace(members.begin()->second, Family())->second;
        for (const auto &[number, key] : members)
            family.push_back(key);
    }
    return families;
}

/// Makes one unit of each family that lies wholly in the layer, as experts that are stacked on loading do.
void gatherFamilies(Layer &layer, const std::multimap<std::string, Family> &families)
{
    const std::vector<std::string> keys = layer.keys();
    std::set<std::string> left(keys.begin(), keys.end());
    std::vector<Unit> units;
    for (const Unit &unit : layer.units) {
        const auto [first, last] = families.equal_range(unit.keys[0]);
        const auto whole = std::find_if(first, last, [&](const auto &entry) {
            return std::ranges::all_of(entry.second,
                                       [&](const std::string &key) { return left.contains(key); });
        });
        if (whole == last)
            continue;
        units.push_back({whole->second, unit.shape, unit.role});
        std::ranges::for_each(whole->second, [&](const std::string &key) { left.erase(key); });
    }
    std::ranges::copy_if(layer.units, std::back_inserter(units),
                         [&](const Unit &unit) { return left.contains(unit.keys[0]); });
    std::ranges::stable_sort(units, std::greater(),
                             [](const Unit &unit) { return unit.count() * unit.members(); });
    layer.units = std::move(units);
}

std::optional<Layer> bundleOf(const std::vector<const Layer *> &members)
{
    Layer bundle = *members.front();
    for (const Layer *member : std::span(members).subspan(1)) {
        if (!std::ranges::equal(member->units, bundle.units, {}, &Unit::shape, &Unit::shape))
            return std::nullopt;
        std::ranges::copy(member->nodes, std::back_inserter(bundle.nodes));
        for (std::size_t i = 0; i < bundle.units.size(); ++i)
            bundle.units[i].keys.push_back(member->units[i].keys[0]);
    }
    return bundle;
}

void addLayers(Layers &layers, const Dataflow &flow, const Rooted &weights, bool eachUse)
{
    const Terms terms(flow, weights);
    std::set<std::string> met;
    for (NodeId id = 0; id < flow.nodeCount(); ++id) {
        Layer layer{.nodes = {id}, .mixes = mixesChannels(flow.node(id))};
        if (eachUse)
            met.clear();
        for (const std::size_t stored : flow.weightsAt[id]) {
            const std::string &key = flow.weightKeys[stored];
            if (met.insert(key).second)
                layer.units.push_back({{key},
                                       weights.findTensor(key)->shape(),
                                       roleAt(flow, id, flow.graph.stored[stored].value, key)});
        }
        if (layer.units.empty())
            continue;
        for (const ValueId value : flow.data[id]) {
            const std::optional<Term> term = terms.of(value);
            for (Unit &unit : layer.units) {
                if (term && term->from == unit.keys)
                    unit.undoing = undoing(*term);
            }
        }
        std::ranges::stable_sort(layer.units, std::greater(), &Unit::count);
        layer.outputAxis = outputAxisOf(flow, id, layer.main());
        const auto input =
            std::ranges::find_if(flow.data[id], [&](ValueId value) -> bool { return flow.isActive[value]; });
        layer.input = input == flow.data[id].end() ? -1 : flow.origin(*input);
        layer.output = flow.node(id).results[0];
        layer.isBlind = flow.isBlind[layer.output];
        if (Layer *product = continuedBy(flow, layers, id, layer)) {
            layers.at[id] = layers.at[product->nodes[0]];
            product->nodes.push_back(id);
            product->output = layer.output;
            for (const Unit &unit : layer.units) {
                if (std::ranges::count(product->units, unit.keys, &Unit::keys) == 0)
                    product->units.push_back(unit);
            }
        } else {
            layers.at[id] = static_cast<int>(layers.singles.size());
            layers.singles.push_back(std::move(layer));
        }
    }
}

} // namespace

bool isVector(const Unit &unit)
{
    return unit.shape.empty() || std::ranges::max(unit.shape) == unit.count();
}

bool isDepthwise(const Layer &layer)
{
    return layer.main().shape.size() > 2 && layer.main().shape[1] == 1;
}

std::vector<std::string> Layer::keys() const
{
    std::vector<std::string> all;
    for (const Unit &unit : units)
        std::ranges::copy(unit.keys, std::back_inserter(all));
    return all;
}

Layers::Layers(const Dataflow &flow, const Rooted &weights, bool eachUse)
    : at(flow.graph.nodes.size(), -1), isBundled(flow.graph.nodes.size())
{
    addLayers(*this, flow, weights, eachUse);
    const std::vector<int> depth = depths(flow, [](const Layer &) { return true; }, {});
    std::map<std::string, std::pair<int, Shape>> places;
    for (const Layer &layer : singles) {
        // The first steps of stacked recurrent cells only seem to be parallel.
        const int place = layer.isBlind ? -layer.nodes[0] - 1 : depthOf(layer, flow, depth);
        for (const Unit &unit : layer.units)
            places.try_emplace(unit.keys[0], place, unit.shape);
    }
    const std::multimap<std::string, Family> families = familiesOf(places);
    std::map<std::string, const Layer *> byMainKey;
    for (Layer &layer : singles) {
        gatherFamilies(layer, families);
        if (std::ranges::all_of(layer.units, [](const Unit &unit) { return unit.members() == 1; }))
            byMainKey.try_emplace(layer.main().keys[0], &layer);
    }
    for (const auto &[first, family] : families) {
        std::vector<const Layer *> members;
        for (const std::string &key : family) {
            if (byMainKey.contains(key))
                members.push_back(byMainKey.at(key));
        }
        if (auto bundle = members.size() == family.size() ? bundleOf(members) : std::nullopt)
            bundles.push_back(std::move(*bundle));
    }
    std::ranges::sort(bundles, {}, &Layer::nodes);
    for (const Layer &bundle : bundles) {
        for (const NodeId id : bundle.nodes)
            isBundled[id] = isBundled[id] || bundle.main().members() > 2;
    }
}

std::vector<int> Layers::depths(const Dataflow &flow, const std::function<bool(const Layer &)> &counts,
                                const std::vector<bool> &isDone) const
{
    std::vector<int> depth(flow.graph.values.size());
    for (NodeId id = 0; id < flow.nodeCount(); ++id) {
        int deepest = 0;
        for (const ValueId value : flow.data[id])
            deepest = std::max(deepest, depth[value]);
        if (at[id] >= 0 && singles[at[id]].nodes[0] == id && counts(singles[at[id]]))
            ++deepest;
        for (const ValueId result : flow.node(id).results)
            depth[result] = !isDone.empty() && isDone[result] ? 0 : deepest;
    }
    return depth;
}

int depthOf(const Layer &layer, const Dataflow &flow, const std::vector<int> &depths)
{
    int deepest = 0;
    for (const ValueId value : flow.data[layer.nodes[0]])
        deepest = std::max(deepest, depths[value]);
    return deepest;
}

} // namespace tensorgraft::proving
