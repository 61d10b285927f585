#include "core/prove/repair/channels.h"

#include "core/prove/repair/affine_maps.h"
#include "core/prove/repair/rows.h"
#include "core/prove/trace/labels.h"

#include <algorithm>
#include <set>

namespace tensorgraft::proving {
namespace {

Shape sorted(Shape channels)
{
    std::ranges::sort(channels);
    return channels;
}

class Tracer {
public:
    Tracer(const Side &side, const Terms &terms) : m_side(side), m_flow(side.flow), m_terms(terms) {}

    /// `prefix` goes before the roles of its own weights.
    std::optional<Channels> run(const Layer &layer, const std::string &prefix)
    {
        constexpr int mostNodes = 256;
        const std::optional<AffineMap> map = productOf(layer, m_flow, m_terms);
        const ValueId start = m_flow.node(layer.nodes[0]).results[0];
        const Shape &shape = m_flow.shapeOf(start);
        const auto last = std::find(shape.rbegin(), shape.rend(), map ? map->outputs() : -1);
        if (!map || last == shape.rend() || !isTraceable(shape) ||
            (map->kernel.shape.size() > 2 && map->windowAxis != 2))
            return std::nullopt;
        const bool isConvolution = opName(m_flow.node(layer.nodes[0])).starts_with("conv");
        m_prefix = prefix;
        m_outputs = map->outputs();
        reach(start,
              {Labels(shape, isConvolution && shape.size() == map->kernel.shape.size()
                                 ? 1
                                 : static_cast<std::size_t>(shape.rend() - last - 1))},
              0);
        hold(layer, prefix, m_found.parts[0].channels);
        for (int seen = 0; seen < mostNodes && !m_waiting.empty(); ++seen)
            follow(m_waiting.extract(m_waiting.begin()).value());
        return std::move(m_found);
    }

private:
    struct Traced {
        Labels labels;
        /// How many layers it has gone through.
        int stage = 0;
        /// Whether nothing but sums and moves lie behind it.
        bool isSum = true;
        std::size_t part = 0;
    };

    const Layer *layerAt(NodeId id) const
    {
        return m_side.layers.at[id] < 0 ? nullptr : &m_side.layers.singles[m_side.layers.at[id]];
    }

    void reach(ValueId value, Traced traced, std::size_t parent)
    {
        Shape channels = traced.labels.channels();
        if (std::ranges::min(channels) < 0 || std::ranges::max(channels) >= m_outputs)
            return;
        const auto [at, isNew] = m_parts.try_emplace(sorted(channels), m_found.parts.size());
        traced.part = at->second;
        if (isNew)
            m_found.parts.push_back({{}, Outlook(value, m_flow, m_side.layers), m_flow.nodeCount()});
        if (isNew && traced.part > 0)
            m_found.parts[parent].children.push_back(traced.part);
        m_found.parts[traced.part].channels = std::move(channels);
        m_traced.emplace(value, std::move(traced));
        m_waiting.insert(m_flow.users[value].begin(), m_flow.users[value].end());
    }

    void hold(const Layer &layer, const std::string &prefix, const Shape &channels)
    {
        const std::optional<AffineMap> map = productOf(layer, m_flow, m_terms);
        const std::int64_t size = std::ssize(channels);
        const bool isAdded = layer.units.size() == 1 && isOneOf(m_flow.node(layer.nodes[0]), {"add"});
        // The code may put the bias together from several weights.
        const bool isComposed = map && map->bias && !map->bias->isLayoutOnly() && map->bias->count() == size;
        for (const Unit &unit : std::span(layer.units).first(isComposed ? 1 : layer.units.size())) {
            const bool isKernel = map && &unit == &layer.main();
            if (unit.members() > 1 || !m_held.insert(unit.keys[0]).second)
                continue;
            const Term rows = isKernel ? withAxisFirst(map->kernel, map->outputAxis)
                                       : Term{unit.keys, {}, unit.shape}.reshaped({unit.count()});
            // A norm that all heads share goes with the first.
            const bool isShared = !map && isVector(unit) && unit.count() > 1 && size % unit.count() == 0;
            if (rows.shape[0] == size || isShared)
                add(prefix, {isKernel  ? "kernel"
                             : isAdded ? "bias"
                                       : unit.role,
                             &unit,
                             rows,
                             {channels.begin(), channels.begin() + rows.shape[0]}});
            else if (map)
                m_found.hasOtherWeights = true;
        }
        if (isComposed)
            add(prefix, {"bias", &layer.units.back(), *map->bias, channels});
    }

    /// Each block may add a table of its own to one value.
    void add(const std::string &prefix, Channels::Holder holder)
    {
        const auto isTaken = [&](const Channels::Holder &other) {
            return other.role == prefix + holder.role &&
                   std::ranges::count(other.channels, holder.channels[0]) > 0;
        };
        while (std::ranges::any_of(m_found.holders, isTaken))
            holder.role.insert(0, "next ");
        holder.role.insert(0, prefix);
        m_found.holders.push_back(std::move(holder));
    }

    /// A weight of the student's has its layer only where it is first used.
    void holdEarlierBiasAt(NodeId id, const Shape &channels)
    {
        for (const std::size_t stored : m_flow.weightsAt[id]) {
            for (const Layer &layer : m_side.layers.singles) {
                const Unit &unit = layer.main();
                if (unit.keys[0] == m_flow.weightKeys[stored] && unit.shape == Shape{std::ssize(channels)} &&
                    m_held.insert(unit.keys[0]).second)
                    m_found.holders.push_back(
                        {m_prefix + "bias", &unit, {unit.keys, {}, unit.shape}, channels});
            }
        }
    }

    /// The product with a recurrent cell's state that the value is made of, or null.
    const Layer *stateLayerBefore(ValueId value) const
    {
        constexpr std::size_t farthest = 12;
        const auto passes = [&](NodeId id) {
            return m_flow.cuts[id] || keepsElements(m_flow.node(id)) ||
                   isOneOf(m_flow.node(id), {"add", "mul"});
        };
        const NodeId maker = m_flow.maker[value];
        std::vector<NodeId> nodes =
            maker >= 0 && passes(maker)
                ? m_flow.walk({maker}, Dataflow::Direction::Upstream, farthest, passes)
                : std::vector<NodeId>();
        nodes.insert(nodes.begin(), maker);
        for (const NodeId id : nodes) {
            const Layer *layer = id < 0 ? nullptr : layerAt(id);
            const auto readsIt = [&](const std::vector<std::size_t> &stored) {
                return std::ranges::find_first_of(stored, m_side.uses.at(layer->main().keys[0])) !=
                       stored.end();
            };
            if (layer && layer->mixes && !m_held.contains(layer->main().keys[0]) &&
                (layer->isBlind || std::ranges::count_if(m_flow.weightsAt, readsIt) > 1))
                return layer;
        }
        return nullptr;
    }

    void holdStateLayerBefore(ValueId addend)
    {
        const Layer *layer = m_prefix.empty() ? stateLayerBefore(addend) : nullptr;
        Tracer tracer(m_side, m_terms);
        for (const Channels::Holder &holder : m_found.holders) {
            if (holder.role == "kernel" || holder.role == "bias")
                tracer.m_held.insert(holder.unit->keys[0]);
        }
        const std::optional<Channels> state = layer ? tracer.run(*layer, "state ") : std::nullopt;
        if (!state || tracer.m_outputs != m_outputs)
            return;
        for (const Channels::Holder &holder : state->holders) {
            // A bias that is added after both products is the input's.
            const bool isShared =
                std::ssize(holder.channels) == m_outputs && holder.role == "state bias" && !holds("bias");
            if (!holder.role.starts_with("state "))
                continue;
            std::erase_if(m_found.holders, [&](const Channels::Holder &own) {
                return own.rows.signature() == holder.rows.signature();
            });
            m_held.insert(holder.unit->keys[0]);
            m_found.holders.emplace_back(holder).role = isShared ? "bias" : holder.role;
        }
    }

    bool holds(std::string_view role) const
    {
        return std::ranges::count(m_found.holders, role, &Channels::Holder::role) > 0;
    }

    bool treatsChannelsApart(NodeId id) const
    {
        const GraphNode &node = m_flow.node(id);
        const std::optional<ValueId> kernel = valueArgument(node, "weight");
        if (opName(node).starts_with("conv"))
            return kernel && m_flow.shapeOf(*kernel).size() > 2 && m_flow.shapeOf(*kernel)[1] == 1;
        return isPointwise(node) || isNorm(node) || opName(node).find("pool") != std::string_view::npos ||
               isOneOf(node, {"pad", "constant_pad_nd", "cat", "concat", "expand", "repeat"});
    }

    /// Whether all else that the node takes only goes along with the value, as a norm's statistics do.
    bool leads(ValueId value, NodeId id)
    {
        return std::ranges::all_of(m_flow.data[id], [&](ValueId other) {
            if (!m_flow.isActive[other] || !m_flow.dependsOnWeights[other] ||
                isOneOf(m_flow.node(id), {"cat"}))
                return true;
            if (m_traced.contains(other))
                return m_traced.at(other).part == m_traced.at(value).part;
            if (isOneOf(m_flow.node(id), {"add"}) && m_traced.at(value).isSum) {
                holdStateLayerBefore(other);
                if (holds("state kernel"))
                    return true;
            }
            return isTraceable(m_flow.shapeOf(other)) &&
                   elementCount(m_flow.shapeOf(other)) < elementCount(m_flow.shapeOf(value));
        });
    }

    void follow(NodeId id)
    {
        const GraphNode &node = m_flow.node(id);
        const auto input =
            std::ranges::find_if(m_flow.data[id], [&](ValueId one) { return m_traced.contains(one); });
        if (input == m_flow.data[id].end())
            return;
        const bool moves = m_flow.cuts[id] || keepsElements(node);
        for (const ValueId value : moves ? std::vector<ValueId>() : m_flow.data[id]) {
            if (m_traced.contains(value))
                noteUse(m_found.parts[m_traced.at(value).part], id);
        }
        if (!moves && !(treatsChannelsApart(id) && leads(*input, id)))
            return;
        Traced next = m_traced.at(*input);
        const bool adds = isOneOf(node, {"add"});
        if (const Layer *layer = layerAt(id); layer && layer->nodes[0] == id) {
            const bool isBias = adds && next.isSum && layer->units.size() == 1;
            hold(*layer, isBias ? m_prefix : std::to_string(++next.stage) + " ", next.labels.channels());
        }
        if (adds && next.isSum && !layerAt(id))
            holdEarlierBiasAt(id, next.labels.channels());
        next.isSum = next.isSum && (moves || adds);
        for (const ValueId result : node.results) {
            if (std::optional<Labels> labels = next.labels.after(result, m_flow))
                reach(result, {std::move(*labels), next.stage, next.isSum}, next.part);
        }
    }

    void noteUse(Channels::Part &part, NodeId id) const
    {
        const auto isAngle = [&](ValueId value) {
            return !m_flow.dependsOnWeights[value] && m_flow.shapeOf(value).size() > 1;
        };
        if (id < part.firstUse)
            part.isTurned =
                isOneOf(m_flow.node(id), {"neg"}) ||
                (isOneOf(m_flow.node(id), {"mul"}) && std::ranges::any_of(m_flow.data[id], isAngle));
        part.firstUse = std::min(part.firstUse, id);
    }

    const Side &m_side;
    const Dataflow &m_flow;
    const Terms &m_terms;
    std::string m_prefix;
    std::int64_t m_outputs = 0;
    Channels m_found;
    std::map<Shape, std::size_t> m_parts;
    std::unordered_map<ValueId, Traced> m_traced;
    std::set<NodeId> m_waiting;
    std::set<std::string> m_held;
};

} // namespace

std::vector<const Channels::Part *> Channels::partition(int depth, bool withTurned) const
{
    std::vector<const Part *> level = {parts.data()};
    for (; depth > 0; --depth) {
        std::vector<const Part *> finer;
        for (const Part *whole : level) {
            std::set<std::int64_t> covered;
            std::vector<const Part *> children;
            for (const std::size_t child : whole->children) {
                const Shape &channels = parts[child].channels;
                if (std::ranges::any_of(channels, [&](std::int64_t one) { return covered.contains(one); }))
                    continue;
                covered.insert(channels.begin(), channels.end());
                children.push_back(&parts[child]);
            }
            // Queries and keys are turned too, but are then cut further or have values beside them.
            const bool isRotation = children.size() == 2 && children[1]->isTurned &&
                                    children[0]->children.empty() && children[1]->children.empty();
            if (covered.size() != whole->channels.size() || (isRotation && !withTurned))
                children = {whole};
            finer.insert(finer.end(), children.begin(), children.end());
        }
        level = std::move(finer);
    }
    return level;
}

std::optional<Channels> channelsOf(const Layer &layer, const Side &side, const Terms &terms)
{
    return Tracer(side, terms).run(layer, "");
}

} // namespace tensorgraft::proving
