#pragma once

#include "core/checkpoint/node.h"

namespace tensorgraft {

/// A tensor's native data in a format that stores the computation too: what first uses it. Exporters often
/// keep no other trace of a weight's name.
struct GraphUse final : NativeData {
    enum class Role {
        Other,
        /// A part of the model's code, such as the factors of a resizing.
        Setting,
        Matrix,
        /// Both with the channels before the window.
        Kernel,
        TransposedKernel,
        Scale,
        Bias,
        Mean,
        Variance,
        /// Of a recurrent operator.
        InputGates,
        HiddenGates,
        GateBiases,
    };

    Role role = Role::Other;
    /// The place of its operator in the order of execution. A bias has that of its weight.
    std::size_t step = static_cast<std::size_t>(-1);
    /// The module that the operator was traced in, such as `layer.0.query`, or empty.
    std::string module;
    /// For a matrix.
    bool outputsLast = false;
    /// For a recurrent operator: whether its only direction is backwards, and whether it is a GRU that resets
    /// its state before multiplying it.
    bool runsBackward = false;
    bool resetsFirst = false;
};

/// Null for a node of any other format.
inline const GraphUse *graphUseOf(const Node &node)
{
    return dynamic_cast<const GraphUse *>(node.native.get());
}

} // namespace tensorgraft
