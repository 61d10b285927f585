#pragma once

#include "core/checkpoint/root.h"
#include "core/match/evidence/tensor_link.h"

namespace tensorgraft::matching {

/// A rule, and the indices of the links that it makes.
struct GeneralRule {
    Rule rule;
    std::vector<std::size_t> links;
};

enum class Generality {
    /// A rule for each link, or each stack.
    None,
    /// Each rule takes exactly its own links' sources, wherever it stands.
    Exact,
    /// The last rules may also take all that the earlier ones leave below a prefix. Every key needs a link.
    WithRest,
};

/// Writes links as few rules, with captures for layer numbers and for `weight` and `bias`. `keys` are all
/// those that the rules will be matched against. Links without a `to` give rules without one.
std::vector<GeneralRule> generalise(const TensorLinks &links, const Keys &keys, Generality generality,
                                    const Context &context);

/// The keys of everything inside the root.
Keys keysOf(const Rooted &rooted);

} // namespace tensorgraft::matching
