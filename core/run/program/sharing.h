#pragma once

#include "core/compute/graph.h"
#include "core/compute/op_traits.h"

namespace tensorgraft {

/// How a result of an op that writes nothing is related to one of its inputs, in eager torch.
struct Sharing {
    enum class Kind {
        None,
        /// The same memory in the same shape.
        Same,
        /// The same memory in the same order.
        Reshaped,
        /// Some of its elements, each once.
        View,
        /// Elements may repeat, or the graph does not tell whether it is a copy.
        Unclear,
    };

    Kind kind = Kind::None;
    compute::ValueId base = 0;
};

/// Where the op's schema leaves it open, the dtypes and strides at export decide.
Sharing sharingOf(const compute::GraphNode &node, std::size_t result, const compute::OpTraits &traits,
                  const std::vector<compute::GraphValue> &values);

} // namespace tensorgraft
