#pragma once

#include "core/checkpoint/node.h"

namespace tensorgraft {

/// A node's native data, in a format that can have weights which the tree does not show.
struct NodeOrigin : NativeData {
    /// Only the format that it came from can keep them.
    bool hidesWeights = false;
};

/// Whether the node's origin says so.
bool hidesWeights(const Node &node);

/// Whether a leaf that an output cannot hold may be weights. Text, dates and plain values are not.
bool mayHoldWeights(const Node &node);

} // namespace tensorgraft
