#pragma once

#include "widgets/document/key_tree.h"

// What the tree of a file that is open by itself has over those of a mapping.
namespace tensorgraft {

class Rooted;
struct MappedPlan;

/// Sorts leaves that come from `file`, in its order, for a tree that keeps their order.
std::vector<KeyNode> inModelOrder(std::vector<KeyNode> leaves, const Rooted &file);

/// Of a row and all below it. A weight in parts has the parameters of its value, and tied tensors count once.
struct RowSize {
    std::int64_t parameters = 0;
    std::int64_t bytes = 0;
};
/// By id. The parameters of row 0 are those inside the root.
std::vector<RowSize> sizesOf(const KeyTree &tree);

/// "768", "590.6 K", "7.24 B".
std::string formatParameters(std::int64_t count);

/// The row of the output that an edit has made of row `id` of the old output, under whatever name; 0 for
/// none.
int rowAfterEdit(const MappedPlan &old, const MappedPlan &now, int id);

} // namespace tensorgraft
