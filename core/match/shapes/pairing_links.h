#pragma once

#include "core/match/assign/search.h"

namespace tensorgraft::matching {

/// What is done along a link, and why. Shared by like links.
struct Method {
    enum class Basis { Names, Values, RoundedValues };

    Steps ops;
    /// For people: "transposed".
    std::string what;
    std::string reason;
    std::string doubt;
    /// Whether another link takes the same source.
    bool also = false;
    Basis basis = Basis::Names;
};

using Keys = std::vector<std::string_view>;

/// Tensors of the source that make tensors of the target. A stack is one link for each of its layers.
struct TensorLink {
    Keys from;
    Keys to;
    std::shared_ptr<const Method> method;
    /// For a stack, which number of the first source key runs across it; otherwise -1.
    int stackedNumber = -1;
    /// For an unstack, the position of this link's part; otherwise -1.
    std::int64_t part = -1;
};

using TensorLinks = std::vector<TensorLink>;

/// Turns paired layers into links between their tensors, leaving out those whose shapes do not fit. A square
/// matrix gets the layout of the others in its block, those of `known` among them.
TensorLinks linksOfPairings(ModelPair &models, const std::vector<Pairing> &pairings,
                            const TensorLinks &known = {});

/// Which number tells two keys of one skeleton apart, or -1.
int differingNumber(std::string_view a, std::string_view b);

} // namespace tensorgraft::matching
