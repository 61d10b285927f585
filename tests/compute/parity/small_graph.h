#pragma once

#include "core/compute/graph.h"
#include "core/compute/op_traits.h"

namespace tensorgraft::compute {

/// Has what depends on the device: a convolution, attention, tensors made by the graph, a move to the CPU, a
/// number for a tensor, a write through a view, and a matrix that is read by rows and in blocks. Its last
/// value is its output.
inline Graph smallGraph()
{
    Graph graph;
    const auto stored = [&](Shape shape) {
        const auto id = static_cast<ValueId>(graph.values.size());
        graph.values.push_back({.shape = std::move(shape)});
        graph.stored.push_back({.value = id});
        return Operand::of(id);
    };
    const auto call = [&](std::string_view op, std::vector<GraphNode::Argument> arguments) {
        const auto id = static_cast<ValueId>(graph.values.size());
        graph.values.emplace_back();
        graph.nodes.push_back({std::string(op), std::move(arguments), {id}});
        return Operand::of(id);
    };
    const auto sizes = [](std::initializer_list<std::int64_t> numbers) {
        Operand list{Operand::Kind::List};
        for (const std::int64_t number : numbers)
            list.items.push_back(Operand::whole(number));
        return list;
    };
    const auto normed = [&](const Operand &x, std::int64_t width) {
        return call("aten.layer_norm.default", {{"input", x}, {"normalized_shape", sizes({width})}});
    };

    const Operand table = stored({20000, 256});
    Operand x =
        call("aten.conv2d.default", {{"input", stored({2, 3, 18, 18})}, {"weight", stored({8, 3, 3, 3})}});
    x = normed(call("aten.view.default", {{"self", x}, {"size", sizes({2, 1, 8, 256})}}), 256);
    const Operand positions = call("aten.arange.default", {{"end", Operand::whole(8)}});
    x = call("aten.add_.Tensor",
             {{"self", x},
              {"other", call("aten.embedding.default", {{"weight", table}, {"indices", positions}})}});
    x = call("aten.to.dtype_layout", {{"self", x}, {"device", {Operand::Kind::Device}}});
    x = call("aten.scaled_dot_product_attention.default",
             {{"query", x}, {"key", x}, {"value", x}, {"is_causal", {Operand::Kind::Bool, 1}}});
    x = call(writeThroughOp, {{"self", x},
                              {"dim", Operand::whole(2)},
                              {"index", Operand::whole(1)},
                              {"view", {Operand::Kind::Text, 0, 0, "aten.select.int"}},
                              {"result", Operand::whole(0)},
                              {"written", stored({2, 1, 256})}});
    x = call("aten.linear.default", {{"input", normed(x, 256)}, {"weight", table}});
    call("aten.mul.Tensor", {{"self", x}, {"other", Operand::number(0.05)}});
    return graph;
}

} // namespace tensorgraft::compute
