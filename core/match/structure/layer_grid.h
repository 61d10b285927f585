#pragma once

#include "core/checkpoint/root.h"
#include "core/match/names/numbered_key.h"

namespace tensorgraft::matching {

using Items = std::vector<const Item *>;

/// Numbered layers, such as `blocks.#.experts.#`, of which every combination of numbers is there and holds
/// the same names, shapes and dtypes. What is true of a few of them is true of all.
class LayerGrid {
public:
    /// For each number of a layer, some of its values.
    using Choice = std::vector<Numbers>;

    /// The segments of a key that are numbers.
    static Numbers numbersIn(std::string_view key);
    /// The layers that are named like the start of `key`, up to the `depth`th number. Empty if they are no
    /// grid.
    static std::optional<LayerGrid> around(const Rooted &rooted, std::string_view key, std::size_t depth);

    /// In rising order.
    const Choice &values() const { return m_values; }
    /// The chosen layers, and all that lies outside the grid.
    Items sample(const Choice &choice) const;
    /// The keys of all layers, given the same ones of each chosen layer. Empty for any other keys.
    std::vector<std::string> inEveryLayer(const std::vector<std::string> &keys, const Choice &choice) const;

private:
    explicit LayerGrid(const Rooted &rooted) : m_rooted(&rooted) {}
    /// The length of the layer's name at the start of a key, or zero.
    std::size_t nameLength(std::string_view key) const;

    const Rooted *m_rooted;
    /// What stands before each number.
    std::vector<std::string_view> m_texts;
    Choice m_values;
    std::vector<Numbers> m_layers;
    /// For each item, its position in `m_layers`, or -1.
    std::vector<int> m_layerOfItem;
};

/// How many layers a choice makes of its first `depth` numbers.
std::size_t layersIn(const LayerGrid::Choice &choice, std::size_t depth);

} // namespace tensorgraft::matching
