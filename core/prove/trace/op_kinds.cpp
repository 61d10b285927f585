#include "core/prove/trace/op_kinds.h"

#include <algorithm>

namespace tensorgraft::proving {

std::string_view opName(const GraphNode &node)
{
    const std::string_view rest = std::string_view(node.op).substr(node.op.find('.') + 1);
    return rest.substr(0, rest.find('.'));
}

bool isOneOf(const GraphNode &node, std::initializer_list<std::string_view> names)
{
    return std::ranges::find(names, opName(node)) != names.end();
}

bool keepsElements(const GraphNode &node)
{
    return isOneOf(node,
                   {"view",      "reshape", "_unsafe_view",    "view_as",     "reshape_as",      "flatten",
                    "unflatten", "squeeze", "unsqueeze",       "permute",     "transpose",       "swapaxes",
                    "movedim",   "t",       "numpy_T",         "mT",          "contiguous",      "clone",
                    "detach",    "alias",   "lift_fresh_copy", "dropout",     "feature_dropout", "to",
                    "_to_copy",  "type_as", "view_as_complex", "view_as_real"});
}

bool cutsElements(const GraphNode &node)
{
    return isOneOf(node, {"slice", "select", "narrow", "split", "split_with_sizes", "tensor_split", "chunk",
                          "unsafe_chunk", "unsafe_split", "unbind"});
}

bool mixesChannels(const GraphNode &node)
{
    return opName(node).starts_with("conv") ||
           isOneOf(node, {"linear", "addmm", "mm", "bmm", "baddbmm", "matmul", "einsum", "tensordot",
                          "_grouped_mm", "embedding", "index", "index_select"});
}

bool isNorm(const GraphNode &node)
{
    return opName(node).find("batch_norm") != std::string_view::npos ||
           isOneOf(node, {"layer_norm", "native_layer_norm", "rms_norm", "_fused_rms_norm", "group_norm",
                          "native_group_norm", "instance_norm"});
}

bool isPointwise(const GraphNode &node)
{
    return isOneOf(node, {"add",         "sub",      "rsub",  "mul",      "div",        "neg",
                          "pow",         "square",   "exp",   "log1p",    "erf",        "tanh",
                          "sigmoid",     "gelu",     "relu",  "relu6",    "silu",       "mish",
                          "elu",         "selu",     "celu",  "softplus", "leaky_relu", "hardswish",
                          "hardsigmoid", "hardtanh", "clamp", "clamp_min"});
}

bool isRouting(const GraphNode &node)
{
    return isOneOf(node, {"topk", "argmax"}) || node.op == "aten.max.dim";
}

bool isSwitch(const GraphNode &node, const compute::Graph &graph, const std::vector<bool> &dependsOnWeights)
{
    const std::optional<ValueId> condition = valueArgument(node, "condition");
    if (!condition)
        return false;
    const Shape &shape = graph.values[*condition].shape;
    return std::ranges::count_if(dataInputsOf(node), [&](ValueId value) { return dependsOnWeights[value]; }) >
           (std::ranges::count(shape, 1) == std::ssize(shape) ? 0 : 1);
}

std::vector<ValueId> dataInputsOf(const GraphNode &node)
{
    std::vector<ValueId> inputs;
    if (opName(node).starts_with("sym_") || opName(node).starts_with("new_") ||
        opName(node).ends_with("_like"))
        return inputs;
    node.forEachInput([&](ValueId value) {
        if (std::ranges::count(inputs, value) == 0)
            inputs.push_back(value);
    });
    if (opName(node).ends_with("_as") && !inputs.empty())
        inputs.resize(1);
    return inputs;
}

std::optional<ValueId> valueArgument(const GraphNode &node, std::string_view name)
{
    const Operand *operand = node.find(name);
    if (!operand || operand->kind != Operand::Kind::Value)
        return std::nullopt;
    return static_cast<ValueId>(operand->integer);
}

std::optional<double> numberArgument(const GraphNode &node, std::string_view name)
{
    const Operand *operand = node.find(name);
    if (operand && operand->kind == Operand::Kind::Integer)
        return static_cast<double>(operand->integer);
    return operand && operand->kind == Operand::Kind::Real ? std::optional(operand->real) : std::nullopt;
}

} // namespace tensorgraft::proving
