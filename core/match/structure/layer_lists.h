#pragma once

#include "core/match/structure/layer_tree.h"

namespace tensorgraft::matching {

/// The layers whose names are alike up to and with one of their numbers, which takes several values.
struct LayerList {
    /// The skeleton through that number, and which of a name's numbers it is.
    std::string_view prefix;
    std::size_t number = 0;
    /// How many lists hold this one, and the most numbers that follow in a name.
    std::size_t level = 0;
    std::size_t height = 0;
    Layers layers;
    /// The values of the number, rising.
    Numbers indices;
    /// Of the layers' main tensors.
    std::uint64_t elements = 0;

    /// The text between the number before and its own: `.convs` or `decoder.up_blocks.`.
    std::string_view path() const;
    std::string_view group() const { return groupOf(prefix); }
    /// The words that name it, in the last segment of that text.
    Words label() const;
    /// The place of one of its layers among the indices.
    std::size_t rankOf(const Layer &layer) const;
};

/// The outer ones first. They live as long as the tree.
std::vector<LayerList> listsOf(const LayerTree &tree, const Context &context);

/// The size of a layer's main tensor, which no layout changes.
inline std::int64_t elementsOf(const Layer &layer)
{
    return layer.main().tensor->count();
}

} // namespace tensorgraft::matching
