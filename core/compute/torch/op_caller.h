#pragma once

#include "core/compute/graph.h"
#include "core/compute/op_traits.h"

#include <ATen/core/ivalue.h>

#include <functional>

namespace tensorgraft::compute {

/// Throws Error for an op that is unknown, or that touches anything but tensors and numbers.
OpTraits traitsFromSchema(const std::string &op);

/// Calls a graph's nodes through LibTorch's dispatcher, by their schemas. For one thread at a time.
class OpCaller {
public:
    using Lookup = std::function<c10::IValue(ValueId)>;

    explicit OpCaller(at::Device device);
    ~OpCaller();

    /// A tensor, a number or None for each of the node's results. An op that writes gets copies, so no
    /// input changes. Throws Error, and whatever LibTorch does.
    std::vector<c10::IValue> call(const GraphNode &node, const Lookup &valueOf);

private:
    struct Known;

    const Known &known(const std::string &op);
    std::vector<c10::IValue> dispatch(const std::string &op, const GraphNode &node, const Lookup &valueOf,
                                      std::size_t ownArguments = 0);
    c10::IValue writeThrough(const GraphNode &node, const Lookup &valueOf);

    at::Device m_device;
    std::unordered_map<std::string, std::unique_ptr<Known>> m_known;
};

} // namespace tensorgraft::compute
