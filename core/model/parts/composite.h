#pragma once

#include "core/base/value.h"
#include "core/tensor/tensor.h"

#include <functional>

namespace tensorgraft {

/// One weight that is stored in parts, such as a float8 matrix and its scale.
struct Composite {
    enum class Kind {
        /// Decoded when a float dtype or a target asks for a plain weight.
        Quantised,
        /// Weight norm, spectral norm, a pruning mask. Folded for a target without the parts.
        Reparametrised,
        /// A base weight with its adapter beside it. Merged for a target without the parts.
        Adapted,
        /// A weight of one source with an adapter from another. Always merged.
        Merged,
        /// An adapter's halves without their base. The value is a change, and is never written as a weight.
        Update,
    };

    struct Part {
        /// Whole. It may be the key of an earlier composite, as for an adapter on a quantised base.
        std::string key;
        /// Null for a plain value.
        TensorPtr tensor;
    };

    Kind kind = Kind::Quantised;
    /// The whole key that the plain weight would have. No other item or composite has it, but a part may.
    std::string key;
    /// For people and scripts: "NF4", "weight norm", "LoRA".
    std::string encoding;
    /// What else decides the meaning of the parts, such as a block size or a scale: a map, or null.
    Value settings;
    /// In an order that the encoding fixes, whatever their spelling. The first holds the bulk.
    std::vector<Part> parts;
    /// Lazy, in the dtype that its library computes. Null when it cannot be had, and `obstacle` says why.
    TensorPtr value;
    std::string obstacle;
    /// The entries of the file's metadata that describe it, and are wrong without it.
    std::vector<std::string> metadata;

    /// The value of other parts with the same settings, which may be stacked, joined or cut. Throws Error
    /// when they do not fit. Reads nothing. May be empty.
    std::function<TensorPtr(const Tensors &parts)> decode;
    /// As a target: one tensor for each part, so that they mean `plain`; null keeps the target's own. `from`
    /// is the composite that `plain` is the value of, or null. Throws Error with the cause. Not asked when
    /// encoding, settings and shapes agree, since the parts are then copied. May be empty.
    std::function<Tensors(const TensorPtr &plain, const Composite *from)> encode;
};

/// One that is a part of another comes before it. Nothing is a part twice.
using Composites = std::vector<Composite>;

} // namespace tensorgraft
