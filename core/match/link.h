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
    /// The source keys that the rules read, and the target keys that they fill.
    std::vector<std::string> used;
    std::vector<std::string> filled;
    /// False when the rules link keys whose shapes no op was found for; the plan will show the mismatch.
    bool fits = true;
};

/// Whether `key` is the tensor or lies in the group that `row` names.
bool isAtOrUnder(std::string_view key, std::string_view row);

enum class LinkScope { EveryLayer, TheseKeysOnly };

/// `from` and `to` are relative keys of tensors, or of groups: a key's leading segments, without the last
/// separator. One to one renames, one to several splits, several to one fuses, all in the order given.
/// Reads no tensor data. Of models with more than `mostUnsampled` items it first tries a sample of the
/// layers.
LinkProposal proposeLink(const Rooted &source, const Rooted &target, const std::vector<std::string> &from,
                         const std::vector<std::string> &to, LinkScope scope,
                         std::size_t mostUnsampled = 4000);

} // namespace tensorgraft
