#pragma once

#include "core/model/plain_view.h"

namespace tensorgraft {

/// Two checkpoints, each with the weights in parts shown as one where that helps to hold it against the
/// other.
struct PlainPair {
    enum class Purpose {
        /// For finding what fills what. A weight of the target that only rules for its parts can fill stays.
        Linking,
        /// Key by key. Weights that both store in the same way stay, and so are compared bit for bit.
        Comparing,
    };

    PlainPair(const Rooted &from, const Rooted &to, Purpose purpose);

    PlainView source;
    PlainView target;
};

} // namespace tensorgraft
