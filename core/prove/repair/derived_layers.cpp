#include "core/prove/repair/derived_layers.h"

#include "core/prove/repair/affine_maps.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

namespace tensorgraft::proving {
namespace {

using Kind = DerivedLayer::Kind;

/// A value as a map of an earlier one.
struct Branch {
    AffineMap map;
    /// As it was before anything was folded in.
    AffineMap plain;
    const Layer *base;
    ValueId input;
    NodeId start;
    double cost = 0;
    /// Whether it has taken in more than its own bias.
    bool isFolded = false;
};

/// A value as a sum of branches.
struct Sum {
    std::vector<Branch> branches;
    /// Something else was added too, such as a residual.
    bool hasRest = false;
};

double costOf(const Channelwise &fold)
{
    // Revising a chosen layer finds most of the code's factors, and changes less.
    return !fold.batchNorm.empty() ? 0.15 : fold.scale || fold.shift ? 0.3 : fold.factor == 1 ? 0 : 1.2;
}

double costOf(const Term &term)
{
    const bool computes = std::ranges::any_of(term.ops, [](const OpStep &op) {
        return op.name != "reshape" && op.name != "permute" && op.name != "slice";
    });
    return computes ? 0.35 : 0;
}

Unit unitOf(const Term &term, const char *role)
{
    return {{term.from.back()}, term.shape, role, term};
}

/// Follows the teacher's graph, and keeps what each value is as long as that is affine.
class Deriver {
public:
    explicit Deriver(const Side &teacher)
        : m_flow(teacher.flow), m_layers(teacher.layers), m_terms(teacher.flow, teacher.weights())
    {
    }

    std::vector<DerivedLayer> run()
    {
        for (const bool chains : {false, true}) {
            m_chains = chains;
            m_sums.clear();
            m_latest.clear();
            for (NodeId id = 0; id < m_flow.nodeCount(); ++id) {
                if (m_flow.isActiveNode(id))
                    follow(id);
            }
        }
        for (const Layer &layer : m_layers.singles) {
            if (!m_products.contains(&layer))
                addPrepared(layer);
        }
        return std::move(m_all);
    }

private:
    const Layer *layerAt(NodeId id) const
    {
        return m_layers.at[id] < 0 ? nullptr : &m_layers.singles[m_layers.at[id]];
    }

    const Sum *sumAt(ValueId value) const
    {
        const auto found = m_sums.find(m_flow.origin(value));
        return found == m_sums.end() ? nullptr : &found->second;
    }

    std::vector<ValueId> activeInputsOf(NodeId id) const
    {
        std::vector<ValueId> inputs = m_flow.data[id];
        std::erase_if(inputs, [&](ValueId value) { return !m_flow.isActive[value]; });
        return inputs;
    }

    void follow(NodeId id)
    {
        const GraphNode &node = m_flow.node(id);
        const std::vector<ValueId> inputs = activeInputsOf(id);
        if (const Layer *layer = layerAt(id); layer && layer->mixes && layer->nodes[0] == id)
            return startAt(*layer);
        if (inputs.size() == 2 && opName(node) == "add")
            return followSum(id, inputs[0], inputs[1]);
        if (inputs.size() == 2 && opName(node) == "sub" && sumAt(inputs[0])) {
            if (Sum sum = *sumAt(inputs[0]); takesInSkip(sum, inputs[1], true))
                reach(id, std::move(sum));
            return;
        }
        const Sum *sum = inputs.size() == 1 ? sumAt(inputs[0]) : nullptr;
        if (!sum)
            return;
        if (m_flow.cuts[id])
            return followCut(id, *sum);
        // Python's sum() starts from 0.
        if (opName(node) == "add" && m_flow.numberIn(node, "other") == 0.0) {
            m_sums[node.results[0]] = *sum;
            return;
        }
        const std::optional<Channelwise> after =
            channelwiseAt(id, m_flow, m_terms, sum->branches[0].base->main());
        if (!after || (isNorm(node) && after->batchNorm.empty()))
            return;
        const bool isShift = !after->scale && after->shift;
        if (!isShift && (sum->hasRest || sum->branches.size() > 1))
            return;
        Sum next = *sum;
        Branch &branch = next.branches[0];
        const std::optional<AffineMap> map = branch.map.followedBy(*after);
        if (!map)
            return;
        const bool isOwnBias = layerAt(id) == branch.base;
        branch.map = *map;
        branch.cost += isOwnBias ? 0 : isShift ? 0.1 : costOf(*after);
        branch.isFolded = branch.isFolded || !isOwnBias;
        reach(id, std::move(next));
    }

    void startAt(const Layer &layer)
    {
        const NodeId id = layer.nodes[0];
        const std::optional<AffineMap> map = productOf(layer, m_flow, m_terms);
        if (!map)
            return;
        m_products.insert(&layer);
        Branch branch{*map, *map, &layer, layer.input, id, costOf(map->kernel)};
        const Sum *before = m_chains && layer.input >= 0 ? sumAt(layer.input) : nullptr;
        if (before && !before->hasRest && before->branches.size() == 1 && before->branches[0].input >= 0 &&
            m_flow.dependsOnWeights[layer.input] && !m_flow.cuts[m_flow.maker[layer.input]]) {
            const Branch &first = before->branches[0];
            if (const std::optional<AffineMap> both = first.map.followedBy(*map))
                branch = {*both, *both, first.base, first.input, first.start, first.cost + 0.4, true};
        }
        reach(id, {{std::move(branch)}});
    }

    /// A gate is a part of the outputs. A step in time is all of them.
    void followCut(NodeId id, const Sum &sum)
    {
        const Shape &whole = m_flow.shapeOf(m_flow.data[id][0]);
        for (const ValueId result : m_flow.node(id).results) {
            const std::optional<Cut> cut = cutOf(m_flow, result);
            if (!cut)
                continue;
            Sum part = sum;
            for (Branch &branch : part.branches) {
                if (whole[cut->axis] == branch.map.outputs() && m_flow.shapeOf(result).size() == whole.size())
                    branch.map = branch.map.withOutputs(cut->start, cut->size);
            }
            m_sums[result] = std::move(part);
        }
    }

    void followSum(NodeId id, ValueId a, ValueId b)
    {
        constexpr std::size_t mostBranches = 4;
        if (!sumAt(a))
            std::swap(a, b);
        if (!sumAt(a))
            return;
        Sum sum = *sumAt(a);
        // One of the two may be the very input of the other.
        if (takesInSkip(sum, b))
            return reach(id, std::move(sum));
        if (Sum turned = sumAt(b) ? *sumAt(b) : Sum(); takesInSkip(turned, a))
            return reach(id, std::move(turned));
        if (!sumAt(b)) {
            sum.hasRest = true;
            m_sums[m_flow.node(id).results[0]] = std::move(sum);
            return;
        }
        sum.hasRest = sum.hasRest || sumAt(b)->hasRest;
        for (const Branch &other : sumAt(b)->branches) {
            if (std::ranges::none_of(sum.branches, [&](Branch &own) { return takesIn(own, other); }))
                sum.branches.push_back(other);
        }
        // A residual stream gathers the branches of every block, and only those side by side are of use.
        const auto isUpstream = [&](const Branch &branch) {
            return std::ranges::any_of(sum.branches,
                                       [&](const Branch &later) { return leadsTo(branch, later); });
        };
        Sum rest{{}, sum.hasRest};
        std::ranges::remove_copy_if(sum.branches, std::back_inserter(rest.branches), isUpstream);
        rest.hasRest = rest.hasRest || rest.branches.size() < sum.branches.size();
        if (rest.branches.size() <= mostBranches)
            reach(id, std::move(rest));
    }

    bool leadsTo(const Branch &branch, const Branch &later) const
    {
        constexpr std::size_t farthest = 64;
        const NodeId own = branch.base->nodes[0];
        return own < later.start && std::ranges::count(m_flow.walk(
                                                           {later.start}, Dataflow::Direction::Upstream,
                                                           farthest, [&](NodeId id) { return id > own; }),
                                                       own) > 0;
    }

    static bool takesIn(Branch &own, const Branch &other)
    {
        const std::optional<AffineMap> both =
            own.input == other.input && own.input >= 0 ? own.map.plus(other.map) : std::nullopt;
        if (both)
            own = {*both, own.plain, own.base, own.input, own.start, std::min(own.cost, other.cost) + 0.02,
                   true};
        return both.has_value();
    }

    /// Adds the value to the branch whose input it is, perhaps after a batch norm.
    bool takesInSkip(Sum &sum, ValueId value, bool subtracts = false) const
    {
        value = m_flow.origin(value);
        const NodeId maker = m_flow.maker[value];
        const std::optional<Channelwise> norm =
            maker < 0 || sum.branches.empty()
                ? std::nullopt
                : channelwiseAt(maker, m_flow, m_terms, sum.branches[0].base->main());
        return std::ranges::any_of(sum.branches, [&](Branch &own) {
            std::optional<AffineMap> skip = own.plain.identity();
            if (skip && own.input != value) {
                const bool isNormed = norm && (!isNorm(m_flow.node(maker)) || !norm->batchNorm.empty()) &&
                                      m_flow.origin(activeInputsOf(maker).at(0)) == own.input;
                skip = isNormed ? skip->followedBy(*norm) : std::nullopt;
            }
            if (skip && subtracts)
                skip = skip->negated();
            return skip && takesIn(own, {*skip, *skip, own.base, own.input, own.start, own.cost + 0.1});
        });
    }

    void reach(NodeId id, Sum sum)
    {
        constexpr std::size_t mostSources = 48;
        const ValueId output = m_flow.node(id).results[0];
        if (sum.branches.empty() || std::ranges::any_of(sum.branches, [](const Branch &branch) {
                return branch.map.kernel.from.size() > mostSources ||
                       (branch.map.bias && branch.map.bias->from.size() > mostSources);
            }))
            return;
        const Branch &first = sum.branches[0];
        if (sum.branches.size() > 1)
            addSums(sum.branches, output);
        else if (first.isFolded ? !sum.hasRest || layerAt(id) : id == first.base->nodes.back())
            addAlone(first, output);
        m_sums[output] = std::move(sum);
    }

    void addAlone(const Branch &branch, ValueId output)
    {
        // Of the steps by which a layer takes in what follows it, only the last is joined with others.
        for (const std::size_t earlier : std::exchange(m_latest[branch.base], {}))
            m_all[earlier].kind = Kind::Step;
        const std::size_t first = m_all.size();
        if (branch.isFolded || !branch.map.kernel.isLayoutOnly() ||
            (branch.map.bias && !branch.map.bias->isLayoutOnly()))
            add(branch, output, branch.isFolded ? Kind::WithAfter : Kind::Prepared);
        addWithBefore(branch, output);
        for (std::size_t i = first; i < m_all.size() && branch.isFolded; ++i)
            m_latest[branch.base].push_back(i);
        addByInputs(branch, output);
    }

    void addWithBefore(Branch branch, ValueId output)
    {
        constexpr int mostSteps = 6;
        const Kind kind = branch.isFolded ? Kind::WithBoth : Kind::WithBefore;
        std::optional<std::size_t> last;
        for (int number = 0; number < mostSteps && branch.input >= 0 && m_flow.maker[branch.input] >= 0;
             ++number) {
            const NodeId id = m_flow.maker[branch.input];
            const GraphNode &node = m_flow.node(id);
            const std::vector<ValueId> inputs = activeInputsOf(id);
            if (inputs.size() != 1)
                return;
            branch.input = m_flow.origin(inputs[0]);
            // Averaging, or picking a token, may come between.
            if (isOneOf(node, {"mean", "adaptive_avg_pool2d", "avg_pool2d", "select", "slice"}))
                continue;
            const std::optional<Channelwise> before = channelwiseAt(id, m_flow, m_terms, branch.base->main());
            const std::optional<AffineMap> map = before ? branch.map.precededBy(*before) : std::nullopt;
            const Layer *layer = layerAt(id);
            if (!map || (layer && layer->mixes))
                return;
            branch.map = *map;
            branch.start = id;
            if (layer && layer->nodes[0] != id)
                continue;
            branch.cost += costOf(*before);
            if (last)
                m_all[*last].kind = Kind::Step;
            last = add(branch, output, kind) ? std::optional(m_all.size() - 1) : std::nullopt;
            if (isNorm(node) && before->batchNorm.empty())
                return;
        }
    }

    /// A kernel for inputs that are joined holds one for each of them.
    void addByInputs(const Branch &branch, ValueId output)
    {
        const NodeId maker = branch.input < 0 ? -1 : m_flow.maker[branch.input];
        const std::vector<std::pair<ValueId, std::int64_t>> parts =
            maker < 0 ? decltype(parts)() : m_flow.partsJoinedBy(maker);
        std::int64_t all = 0;
        for (const auto &[value, size] : parts)
            all += size;
        std::int64_t start = 0;
        for (const auto &[value, size] :
             all == branch.map.inputs() && parts.size() <= 3 ? parts : decltype(parts)()) {
            Branch part = branch;
            part.map.kernel = branch.map.kernel.sliced(*branch.map.inputAxis, start, size);
            part.input = m_flow.origin(value);
            part.cost += 0.3;
            add(part, output, start == 0 ? Kind::FirstInput : Kind::LaterInput);
            start += size;
        }
    }

    /// One bias does for all the branches, and one kernel for their inputs side by side.
    void addSums(std::vector<Branch> branches, ValueId output)
    {
        Branch all = branches[0];
        all.map.bias.reset();
        for (const Branch &branch : branches) {
            all.map.bias = sumOf(all.map.bias, branch.map.bias);
            all.cost = std::max(all.cost, branch.cost + 0.1);
        }
        const auto biases =
            std::ranges::count_if(branches, [](const Branch &one) { return one.map.bias.has_value(); });
        for (Branch branch : biases > 1 ? branches : std::vector<Branch>()) {
            branch.map.bias = all.map.bias;
            branch.cost +=
                branch.base->isBlind || branches[0].base->isBlind || branches[1].base->isBlind ? 0.05 : 0.7;
            add(branch, output, Kind::Step);
        }
        if (!all.map.inputAxis || all.map.inputAxis == all.map.outputAxis)
            return;
        const std::size_t axis = *all.map.inputAxis;
        for (int turn = 0; turn < 2; ++turn, std::ranges::reverse(branches)) {
            std::vector<Term> kernels;
            Shape shape = branches[0].map.kernel.shape;
            std::int64_t inputs = 0;
            for (const Branch &branch : branches) {
                shape[axis] = branch.map.inputs();
                if (shape != branch.map.kernel.shape)
                    return;
                inputs += shape[axis];
                kernels.push_back(branch.map.kernel);
            }
            shape[axis] = inputs;
            all.map.kernel = joined(kernels, step("concat", {{"dim", axis}}), shape);
            add(all, output, Kind::Sum);
        }
    }

    /// For a layer that is no product.
    void addPrepared(const Layer &layer)
    {
        DerivedLayer derived{layer, Kind::Prepared, &layer, layer.nodes[0]};
        derived.layer.units.clear();
        derived.layer.outputAxis.reset();
        bool differs = false;
        for (const NodeId id : layer.nodes) {
            const GraphNode &node = m_flow.node(id);
            for (const ValueId value : m_flow.data[id]) {
                const std::optional<Term> term = m_terms.of(value);
                if (!term)
                    continue;
                const bool isShift = valueArgument(node, "bias") == value || opName(node) == "add";
                derived.layer.units.push_back(unitOf(*term, isShift ? "bias" : "weight"));
                derived.cost = std::max(derived.cost, costOf(*term));
                derived.signature += term->signature();
                differs = differs || !term->isLayoutOnly();
            }
        }
        std::ranges::stable_sort(derived.layer.units, std::greater(), &Unit::count);
        if (differs && layer.main().members() == 1)
            keep(std::move(derived));
    }

    bool add(const Branch &branch, ValueId output, Kind kind)
    {
        AffineMap map = branch.map;
        if (map.bias && isOneOf(m_flow.node(branch.base->nodes[0]), {"embedding"}))
            map.kernel = combined("add", map.kernel, *std::exchange(map.bias, std::nullopt));
        DerivedLayer derived{*branch.base, kind,        branch.base,
                             branch.start, branch.cost, map.kernel.signature()};
        derived.layer.units = {unitOf(map.kernel, "weight")};
        derived.layer.units[0].keys = branch.base->main().keys;
        if (map.bias) {
            derived.layer.units.push_back(unitOf(*map.bias, "bias"));
            derived.signature += map.bias->signature();
        }
        derived.layer.outputAxis = map.outputAxis;
        derived.layer.input = branch.input;
        derived.layer.output = output;
        return keep(std::move(derived));
    }

    /// A weight that is used at every step in time needs only its first few.
    bool keep(DerivedLayer derived)
    {
        constexpr std::size_t mostUses = 2;
        std::vector<const Layer *> &uses = m_uses[derived.signature];
        if (uses.size() == mostUses || std::ranges::count(uses, derived.base) > 0)
            return false;
        uses.push_back(derived.base);
        m_all.push_back(std::move(derived));
        return true;
    }

    const Dataflow &m_flow;
    const Layers &m_layers;
    Terms m_terms;
    /// Whether two products in a row count as one.
    bool m_chains = false;
    std::unordered_map<ValueId, Sum> m_sums;
    std::unordered_set<const Layer *> m_products;
    std::unordered_map<const Layer *, std::vector<std::size_t>> m_latest;
    std::unordered_map<std::string, std::vector<const Layer *>> m_uses;
    std::vector<DerivedLayer> m_all;
};

} // namespace

std::vector<DerivedLayer> derivedLayersOf(const Side &teacher)
{
    return Deriver(teacher).run();
}

} // namespace tensorgraft::proving
