#include "core/prove/repair/affine_maps.h"

#include "core/base/text.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tensorgraft::proving {
namespace {

std::optional<Term> flat(const std::optional<Term> &term)
{
    if (!term || (!term->shape.empty() && std::ranges::max(term->shape) != term->count()))
        return std::nullopt;
    return term->reshaped({term->count()});
}

Term timesAlong(const Term &term, std::size_t axis, const Term &scale)
{
    Shape aligned(scale.count() == 1 ? 1 : term.shape.size() - axis, 1);
    aligned[0] = scale.count();
    return combined("multiply", term, scale.reshaped(aligned));
}

Term times(const Term &term, double factor)
{
    return factor == 1 ? term : term.then(step("scale", {{"factor", factor}}));
}

Term withBatchNorm(const Channelwise &norm, const char *into, const std::optional<Term> &own,
                   std::size_t axis = 0)
{
    std::vector<Term> terms = norm.batchNorm;
    if (own)
        terms.push_back(*own);
    OpStep op = step("fold_batch_norm", {{"into", into}, {"eps", norm.epsilon}});
    if (axis > 0)
        op.arguments.set("dim", axis);
    return joined(terms, std::move(op), terms.back().shape);
}

/// Empty unless the argument is a number, or a constant with a few along one axis.
std::vector<double> numbersIn(const GraphNode &node, const char *argument, const Dataflow &flow)
{
    if (const std::optional<double> number = flow.numberIn(node, argument))
        return {*number};
    const std::optional<ValueId> value = valueArgument(node, argument);
    const auto found = value ? flow.numbers.find(flow.origin(*value)) : flow.numbers.end();
    return found != flow.numbers.end() &&
                   std::ranges::count(flow.shapeOf(*value), std::ssize(found->second)) > 0
               ? found->second
               : std::vector<double>();
}

Term constant(const std::vector<double> &numbers, const Unit &anchor)
{
    Value::List places;
    for (std::int64_t place = 0; place < std::ssize(numbers); ++place)
        places.emplace_back(Value::List{place});
    return Term{{anchor.keys[0]}, {}, anchor.shape}
        .reshaped({anchor.count()})
        .sliced(0, 0, std::ssize(numbers))
        .then(step("cast", {{"dtype", "float32"}}))
        .then(step("set", {{"at", places}, {"value", Value::listOf(numbers)}}));
}

/// What the map makes of an input that is the same at every position, without its bias.
Term responseTo(const AffineMap &map, const Term &input)
{
    const Term &kernel = map.kernel;
    if (kernel.shape.size() == 2 && input.count() == map.inputs())
        return joined(map.outputAxis == 0 ? std::vector{kernel, input} : std::vector{input, kernel},
                      {"matmul"}, {map.outputs()});
    Shape axes(kernel.shape.size() - map.windowAxis);
    std::iota(axes.begin(), axes.end(), static_cast<std::int64_t>(map.windowAxis));
    if (map.inputAxis != map.outputAxis)
        axes.push_back(static_cast<std::int64_t>(*map.inputAxis));
    const Term sums = timesAlong(kernel, *map.inputAxis, input).reduced("sum", axes);
    return sums.reshaped({sums.count()});
}

/// The axes of an einsum's operand that are summed over.
Shape summedAxes(const GraphNode &node, ValueId operand, std::size_t rank)
{
    const Operand *equation = node.find("equation");
    const Operand *operands = node.find("tensors");
    std::string text = equation ? equation->text : "";
    std::erase(text, ' ');
    const std::size_t arrow = text.find("->");
    const std::vector<std::string> inputs = splitText(text.substr(0, arrow), ',');
    Shape axes;
    for (std::size_t i = 0;
         operands && arrow != text.npos && i < std::min(inputs.size(), operands->items.size()); ++i) {
        for (std::size_t axis = 0; axis < rank && inputs[i].size() == rank; ++axis) {
            if (operands->items[i].integer == operand && text.find(inputs[i][axis], arrow) == text.npos)
                axes.push_back(static_cast<std::int64_t>(axis));
        }
    }
    return axes;
}

/// `kernel` is the operand of the node that holds it, and `term` what it is.
std::optional<AffineMap> productAt(NodeId id, ValueId kernel, const Term &term, const Dataflow &flow,
                                   const Terms &terms)
{
    const GraphNode &node = flow.node(id);
    const std::size_t rank = term.shape.size();
    if (rank < 2)
        return std::nullopt;
    AffineMap map{term, flat(terms.ofArgument(node, opName(node) == "addmm" ? "self" : "bias")), 0, 1, rank};
    if (opName(node).starts_with("conv")) {
        const Operand *transposed = node.find("transposed");
        map.windowAxis = 2;
        if (opName(node).starts_with("conv_transpose") || (transposed && transposed->integer != 0)) {
            map.outputAxis = 1;
            map.inputAxis = 0;
        }
        if (const double groups = numberArgument(node, "groups").value_or(1); groups > 1) {
            const bool isDepthwise = groups == static_cast<double>(term.shape[0]) && term.shape[1] == 1;
            map.outputAxis = isDepthwise ? 0 : map.outputAxis;
            map.inputAxis = isDepthwise ? std::optional<std::size_t>(0) : std::nullopt;
        }
    } else if (isOneOf(node, {"addmm", "mm", "matmul"})) {
        const bool isLeft = valueArgument(node, opName(node) == "addmm" ? "mat1" : "self") == kernel;
        map.outputAxis = rank - (isLeft ? 2 : 1);
        map.inputAxis = rank - (isLeft ? 1 : 2);
    } else if (isOneOf(node, {"einsum", "tensordot"})) {
        const Operand *given = node.find("dims_other");
        Shape summed = summedAxes(node, kernel, rank);
        for (const Operand &axis : given ? given->items : std::vector<Operand>())
            summed.push_back(axis.integer);
        if (summed.empty() || std::ranges::min(summed) < 0 ||
            std::ranges::max(summed) >= std::ssize(term.shape))
            return std::nullopt;
        map.inputAxis = summed.size() == 1 ? std::optional<std::size_t>(summed[0]) : std::nullopt;
        for (map.outputAxis = rank - 1; map.outputAxis > 0 && std::ranges::count(summed, map.outputAxis) > 0;)
            --map.outputAxis;
    } else if (opName(node) == "embedding") {
        map.outputAxis = 1;
        map.inputAxis.reset();
    } else if (opName(node) != "linear") {
        return std::nullopt;
    }
    return map;
}

} // namespace

std::int64_t Channelwise::width() const
{
    return scale ? scale->count() : shift ? shift->count() : 1;
}

std::optional<Channelwise> channelwiseAt(NodeId id, const Dataflow &flow, const Terms &terms,
                                         const Unit &anchor)
{
    const GraphNode &node = flow.node(id);
    if (isNorm(node)) {
        Channelwise norm{flat(terms.ofArgument(node, "weight")), flat(terms.ofArgument(node, "bias"))};
        const std::optional<Term> mean = flat(terms.ofArgument(node, "running_mean"));
        const std::optional<Term> variance = flat(terms.ofArgument(node, "running_var"));
        if (!mean || !variance)
            return norm.scale || norm.shift ? std::optional(norm) : std::nullopt;
        norm.batchNorm = {norm.scale.value_or(mean->then(step("fill", {{"value", 1}}))),
                          norm.shift.value_or(mean->then(step("fill", {{"value", 0}}))), *mean, *variance};
        norm.epsilon = numberArgument(node, "eps").value_or(1e-5);
        norm.scale = withBatchNorm(norm, "weight", std::nullopt);
        norm.shift = withBatchNorm(norm, "bias", std::nullopt);
        return norm;
    }
    if (!isOneOf(node, {"add", "sub", "mul", "div"}))
        return std::nullopt;
    const bool commutes = isOneOf(node, {"add", "mul"});
    const std::optional<ValueId> first = valueArgument(node, "self");
    const char *operand = commutes && first && !flow.isActive[*first] ? "self" : "other";
    if (!commutes && first && !flow.isActive[*first])
        return std::nullopt;
    std::optional<Term> vector = flat(terms.ofArgument(node, operand));
    const std::vector<double> numbers = numbersIn(node, operand, flow);
    if (!vector && numbers.size() > (isOneOf(node, {"add", "sub"}) ? 0 : 1) &&
        std::ssize(numbers) <= anchor.count())
        vector = constant(numbers, anchor);
    if (isOneOf(node, {"add", "sub"}))
        return vector ? std::optional(Channelwise{.shift = commutes ? *vector : vector->then({"negate"})})
                      : std::nullopt;
    if (vector)
        return Channelwise{commutes ? *vector : vector->then(step("power", {{"exponent", -1}}))};
    const std::optional<double> number = flow.numberIn(node, operand);
    return number && std::isnormal(*number)
               ? std::optional(Channelwise{.factor = commutes ? *number : 1 / *number})
               : std::nullopt;
}

std::optional<AffineMap> productOf(const Layer &layer, const Dataflow &flow, const Terms &terms)
{
    const NodeId id = layer.nodes[0];
    ValueId operand = -1;
    for (const ValueId value : flow.data[id]) {
        if (!flow.isActive[value] && flow.dependsOnWeights[value] &&
            (operand < 0 || elementCount(flow.shapeOf(value)) > elementCount(flow.shapeOf(operand))))
            operand = value;
    }
    if (operand < 0 || !layer.mixes || layer.main().members() > 1)
        return std::nullopt;
    std::optional<Term> kernel = terms.of(operand);
    // A weight that is stored in parts is shown as the one that the code makes of them.
    if (!kernel && layer.main().shape == flow.shapeOf(operand))
        kernel = Term{layer.main().keys, {}, layer.main().shape};
    return kernel ? productAt(id, operand, *kernel, flow, terms) : std::nullopt;
}

std::optional<Term> sumOf(const std::optional<Term> &a, const std::optional<Term> &b)
{
    return a && b && a->shape == b->shape ? combined("add", *a, *b) : a ? a : b;
}

std::optional<AffineMap> AffineMap::followedBy(const Channelwise &after) const
{
    if ((after.width() != outputs() && (after.width() > 1 || after.shift)) ||
        (bias && bias->count() != outputs()))
        return std::nullopt;
    AffineMap map = *this;
    if (!after.batchNorm.empty()) {
        map.kernel = withBatchNorm(after, "weight", kernel, outputAxis);
        map.bias = withBatchNorm(after, "bias", bias);
        return map;
    }
    map.kernel = after.scale ? timesAlong(kernel, outputAxis, *after.scale) : times(kernel, after.factor);
    if (bias)
        map.bias = after.scale ? timesAlong(*bias, 0, *after.scale) : times(*bias, after.factor);
    map.bias = sumOf(map.bias, after.shift);
    return map;
}

std::optional<AffineMap> AffineMap::precededBy(const Channelwise &before) const
{
    if ((before.scale || before.shift) && (!inputAxis || (before.width() != inputs() && before.width() > 1)))
        return std::nullopt;
    AffineMap map = *this;
    if (before.shift)
        map.bias = sumOf(bias, responseTo(*this, *before.shift));
    map.kernel = before.scale ? timesAlong(kernel, *inputAxis, *before.scale) : times(kernel, before.factor);
    return map;
}

std::optional<AffineMap> AffineMap::followedBy(const AffineMap &next) const
{
    if (next.inputs() == outputs() && next.kernel.count() > next.outputs() * outputs() &&
        kernel.count() == outputs() * inputs() && outputAxis == 0 && next.outputAxis == 0 &&
        next.inputAxis == 1U) {
        Shape order(next.kernel.shape.size());
        std::iota(order.begin(), order.end(), 0);
        std::swap(order[1], order.back());
        const Term inputsLast = next.kernel.permuted(order);
        Shape shape = inputsLast.shape;
        shape.back() = inputs();
        AffineMap map = next;
        map.kernel =
            joined({inputsLast, kernel.reshaped({outputs(), inputs()})}, {"matmul"}, shape).permuted(order);
        map.bias = sumOf(next.bias, bias ? std::optional(responseTo(next, *bias)) : std::nullopt);
        return map;
    }
    if (next.inputs() != outputs() || next.kernel.count() != next.outputs() * outputs() ||
        (outputAxis > 0 && kernel.shape.size() > 2) || next.inputAxis == next.outputAxis ||
        (bias && bias->count() != outputs()))
        return std::nullopt;
    const Term matrix = next.outputAxis == 0
                            ? next.kernel.reshaped({next.outputs(), outputs()})
                            : next.kernel.reshaped({outputs(), next.outputs()}).permuted({1, 0});
    AffineMap map = *this;
    map.kernel.shape[outputAxis] = next.outputs();
    map.kernel =
        joined(outputAxis == 0 ? std::vector{matrix, kernel} : std::vector{kernel, matrix.permuted({1, 0})},
               {"matmul"}, map.kernel.shape);
    map.bias = sumOf(next.bias, bias ? std::optional(joined({matrix, *bias}, {"matmul"}, {next.outputs()}))
                                     : std::nullopt);
    return map;
}

std::optional<AffineMap> AffineMap::plus(const AffineMap &other) const
{
    if (other.outputAxis != outputAxis || other.kernel.shape.size() != kernel.shape.size())
        return std::nullopt;
    Term own = kernel;
    Term theirs = other.kernel;
    for (std::size_t axis = 0; axis < own.shape.size(); ++axis) {
        const std::int64_t apart = std::abs(own.shape[axis] - theirs.shape[axis]);
        if (apart == 0)
            continue;
        if (axis < windowAxis || apart % 2 != 0)
            return std::nullopt;
        Term &smaller = own.shape[axis] < theirs.shape[axis] ? own : theirs;
        smaller = smaller.then(step("pad", {{"dim", axis}, {"before", apart / 2}, {"after", apart / 2}}));
        smaller.shape[axis] += apart;
    }
    AffineMap map = *this;
    map.kernel = combined("add", own, theirs);
    map.bias = sumOf(bias, other.bias);
    return map;
}

AffineMap AffineMap::negated() const
{
    AffineMap map = *this;
    map.kernel = kernel.then({"negate"});
    if (bias)
        map.bias = bias->then({"negate"});
    return map;
}

std::optional<AffineMap> AffineMap::identity() const
{
    if (windowAxis != 2 || kernel.shape[1] == 0 || kernel.shape[0] % kernel.shape[1] != 0)
        return std::nullopt;
    return AffineMap{kernel.then({"dirac"}), std::nullopt, outputAxis, inputAxis, windowAxis};
}

AffineMap AffineMap::withOutputs(std::int64_t start, std::int64_t size) const
{
    AffineMap map = *this;
    map.kernel = kernel.sliced(outputAxis, start, size);
    if (bias)
        map.bias = bias->sliced(0, start, size);
    return map;
}

} // namespace tensorgraft::proving
