#pragma once

#include "core/prove/trace/layers.h"

// The algebra of layers that only multiply and add, and so can be folded into one.
namespace tensorgraft::proving {

/// Each channel is multiplied and then shifted by itself.
struct Channelwise {
    std::optional<Term> scale;
    std::optional<Term> shift;
    /// A number of the code, in the place of a scale.
    double factor = 1;
    /// For a batch norm, whose weight, bias, mean and variance these are.
    std::vector<Term> batchNorm;
    double epsilon = 0;

    /// How many channels it has, or 1 when it treats all alike.
    std::int64_t width() const;
};

/// None for a node that does anything else to its active input. Of a layer norm, it is the last step.
/// Numbers of the code are written into elements of `anchor`, since a rule starts from a tensor.
std::optional<Channelwise> channelwiseAt(NodeId id, const Dataflow &flow, const Terms &terms,
                                         const Unit &anchor);

/// A product and its bias.
struct AffineMap {
    Term kernel;
    /// Flat.
    std::optional<Term> bias;
    std::size_t outputAxis = 0;
    std::optional<std::size_t> inputAxis;
    /// The axes of a convolution's window begin here.
    std::size_t windowAxis = 0;

    std::int64_t outputs() const { return kernel.shape[outputAxis]; }
    std::int64_t inputs() const { return inputAxis ? kernel.shape[*inputAxis] : 0; }

    // Each is none where the shapes do not fit.
    std::optional<AffineMap> followedBy(const Channelwise &after) const;
    std::optional<AffineMap> precededBy(const Channelwise &before) const;
    /// One of the two has no window.
    std::optional<AffineMap> followedBy(const AffineMap &next) const;
    /// With a branch that takes the same input. Windows are centred.
    std::optional<AffineMap> plus(const AffineMap &other) const;
    AffineMap negated() const;
    /// One of its shape that passes the input on.
    std::optional<AffineMap> identity() const;
    AffineMap withOutputs(std::int64_t start, std::int64_t size) const;
};

/// Of the layer's first node. None for a layer that is no product with one kernel.
std::optional<AffineMap> productOf(const Layer &layer, const Dataflow &flow, const Terms &terms);

/// Either may be none.
std::optional<Term> sumOf(const std::optional<Term> &a, const std::optional<Term> &b);

} // namespace tensorgraft::proving
