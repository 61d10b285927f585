#pragma once

#include "core/prove/trace/models.h"
#include "core/prove/trace/outlook.h"

namespace tensorgraft::proving {

/// Where the code takes each output channel of a product, and which weights belong to it on the way.
struct Channels {
    /// A weight with a row for each of some channels.
    struct Holder {
        /// The same in both models: "kernel", "bias", "state kernel", or "2 bias" for that of the second
        /// layer that follows channel by channel.
        std::string role;
        const Unit *unit;
        /// With the rows along the first axis.
        Term rows;
        Shape channels;
    };
    /// Channels that stay together.
    struct Part {
        Shape channels;
        Outlook outlook;
        /// The first node that computes with it.
        NodeId firstUse;
        /// Whether it is only cut off to be turned by a rotary embedding.
        bool isTurned = false;
        /// Positions in `parts`.
        std::vector<std::size_t> children;
    };

    /// After at most so many cuts, each channel once.
    std::vector<const Part *> partition(int depth, bool withTurned) const;

    std::vector<Holder> holders;
    /// Whether the product takes a weight that has no row for each channel.
    bool hasOtherWeights = false;
    /// The first has all channels.
    std::vector<Part> parts;
};

/// None unless the layer is a product with one axis of outputs.
std::optional<Channels> channelsOf(const Layer &layer, const Side &side, const Terms &terms);

} // namespace tensorgraft::proving
