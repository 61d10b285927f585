#pragma once

#include "core/match/evidence/doubt.h"

#include <memory>

namespace tensorgraft {

/// What a link rests on.
struct Evidence {
    enum class Kind {
        /// The shape, and the place in the layer tree.
        Place,
        /// Words that both names have.
        Words,
        SameName,
        /// The target ties the tensor to another that is linked.
        Tie,
        /// The ops give the target's values bit for bit.
        Values,
        RoundedValues,
        /// Both models were run with it, and agree.
        Run,
    };

    Kind kind = Kind::Place;
    /// For Words.
    std::vector<std::string> words;
    /// Whether the numbers in both names give it one place among like layers.
    bool orderAgrees = false;
    /// For Tie: the other key of the target.
    std::string tiedTo;

    bool isFromValues() const { return kind == Kind::Values || kind == Kind::RoundedValues; }
};

/// "the names agree (attention, query)".
std::string describe(const Evidence &evidence);

/// What is done along a link, and why. Shared by like links.
struct LinkMethod {
    std::vector<OpStep> ops;
    /// For people: "transposed".
    std::string what;
    Evidence evidence;
    Doubts doubts;
    /// Whether another link takes the same source.
    bool also = false;

    bool isSure() const { return doubts.empty(); }
    /// For people: the doubts, or without any the evidence, and then what is done.
    std::string reason() const;
};

using LinkMethodPtr = std::shared_ptr<const LinkMethod>;

} // namespace tensorgraft
