#pragma once

#include "core/prove/trace/models.h"

namespace tensorgraft::proving {

/// A layer that the teacher does not have and a student may: several of its own folded into one, a part of
/// one, or weights as its code has prepared them. Its units have terms.
struct DerivedLayer {
    /// Those of one kind may be joined, as queries, keys and values that each took in the same norm.
    enum class Kind { Prepared, WithAfter, WithBefore, WithBoth, Sum, FirstInput, LaterInput, Step };

    Layer layer;
    Kind kind = Kind::Prepared;
    /// The layer of its kernel, and the first node of what it stands for.
    const Layer *base = nullptr;
    NodeId start = 0;
    double cost = 0;
    std::string signature;
};

std::vector<DerivedLayer> derivedLayersOf(const Side &teacher);

} // namespace tensorgraft::proving
