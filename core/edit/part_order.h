#pragma once

#include "core/plan/plan.h"

// The order of the parts of a join or a split. Equal parts fit in any order, so no shape confirms it.
namespace tensorgraft {

/// Which of the parts comes at each place.
using Permutation = std::vector<std::size_t>;

/// The doubt about a guessed order, as auto-match words it.
constexpr std::string_view unstatedOrder = "the names do not say in which order the parts are fused";

struct PartOrder {
    Permutation order;
    /// Why it may be wrong, as a rule's `doubt`; empty when the names state it.
    std::string doubt;
};

/// The order that auto-match gives these keys of tensors or groups: as the name of the `whole` states it,
/// else as is usual for such parts, else as the file has them. `whole` may be empty.
PartOrder usualOrderOf(const std::vector<std::string> &parts, std::string_view whole, const Rooted &file);

/// Whether they stand as a tree lists them, which nobody need have meant.
bool isAlphabetical(const std::vector<std::string> &keys);

/// The keys without the segments that all start or end with: "query", "key", "value".
std::vector<std::string> namesOfParts(const std::vector<std::string> &keys);

/// The patterns of what a rule joins, or else splits into; empty for a rule that does neither.
std::vector<std::string> partsOf(const Rule &rule);

/// Puts the parts of a rule in another order, and settles the doubt about it. The rules for the other tensors
/// of those layers, such as their biases, follow. Throws Error.
Recipe reorderParts(const Recipe &recipe, std::size_t rule, const Permutation &order);

template <typename Item>
std::vector<Item> inOrder(const std::vector<Item> &items, const Permutation &order)
{
    std::vector<Item> ordered;
    ordered.reserve(order.size());
    for (const std::size_t index : order)
        ordered.push_back(items.at(index));
    return ordered;
}

} // namespace tensorgraft
