#pragma once

#include "core/checkpoint/root.h"
#include "core/match/evidence/doubt.h"

namespace tensorgraft {

/// What linking keys by hand would add to the recipe.
struct LinkProposal {
    /// Empty when the link is refused. They are settled: the user has decided.
    std::vector<Rule> rules;
    /// For the user, while dragging: "split into 3 along axis 0, in 12 layers", or why not.
    std::string summary;
    /// What the shapes cannot prove, such as the layout of a square matrix, to be shown.
    Doubts doubts;
    /// The target keys that the rules fill.
    std::vector<std::string> filled;
    /// False when the rules link keys whose shapes no op was found for; the plan will show the mismatch.
    bool fits = true;
    /// How many it is carried to.
    std::size_t layers = 1;
};

/// Whether `key` is the tensor or lies in the group that `row` names.
bool isAtOrUnder(std::string_view key, std::string_view row);

enum class LinkScope { EveryLayer, TheseKeysOnly };

/// `from` and `to` are relative keys of tensors, or of groups: a key's leading segments, without the last
/// separator. One to one renames, one to several splits, several to one fuses, all in the order given.
/// Reads no tensor data.
LinkProposal proposeLink(const Rooted &source, const Rooted &target, const std::vector<std::string> &from,
                         const std::vector<std::string> &to, LinkScope scope);

} // namespace tensorgraft
