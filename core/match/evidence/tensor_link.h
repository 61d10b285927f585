#pragma once

#include "core/match/evidence/link_method.h"

#include <unordered_set>

namespace tensorgraft::matching {

using Keys = std::vector<std::string_view>;

/// Tensors of the source that make tensors of the target. A stack is one link for each of its layers.
struct TensorLink {
    Keys from;
    Keys to;
    LinkMethodPtr method;
    /// For a stack, which number of the first source key runs across it; otherwise -1.
    int stackedNumber = -1;
    /// For an unstack, the position of this link's part; otherwise -1.
    std::int64_t part = -1;
};

using TensorLinks = std::vector<TensorLink>;

using KeySet = std::unordered_set<std::string_view>;

/// The keys that need no more links.
struct Taken {
    KeySet sources;
    KeySet targets;

    void add(const TensorLinks &links);
};

/// Gives the link a method of its own, and returns it.
LinkMethod &ownMethod(TensorLink &link);

} // namespace tensorgraft::matching
