#pragma once

#include "core/merge/member.h"

namespace tensorgraft::merging {

/// One weight of the output, and what it is made of. It points into the members.
struct MergedWeight {
    struct Source {
        const Member *member = nullptr;
        const config::Weight *weight = nullptr;
        /// Its key, cut, where the output's weight is in a layer.
        LayerKey layer;
    };

    /// One for each of the slice's sources, or only the first where the weight is not merged.
    std::vector<Source> from;
    std::string to;
    std::size_t slice = 0;
    /// `to`, cut; empty outside the layers.
    LayerKey layer;
    /// From 0 in the slice's first layer to 1.
    double depth = 0;
    /// Whether it is copied as it is.
    bool isBuffer = false;
    /// The op that gives a table the output's tokens, or null.
    std::shared_ptr<const OpStep> alignment;

    bool isInLayer() const { return !layer.rest.empty(); }
};

} // namespace tensorgraft::merging
