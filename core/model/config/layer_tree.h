#pragma once

#include "core/model/config/weights.h"

#include <map>

namespace tensorgraft::config {

/// Weights, grouped by the numbers in their names. It points into them.
struct LayerTree {
    using List = std::map<std::int64_t, LayerTree>;

    /// By the rest of their names, which after a number starts with its separator.
    std::map<std::string_view, const Weight *> weights;
    /// By what stands before the number, with its separator.
    std::map<std::string_view, List> lists;

    LayerTree() = default;
    explicit LayerTree(const Weights &all);

    /// Adds its weights, with those of its lists.
    void collect(std::vector<const Weight *> &all) const;
    const Weight &first() const;
};

/// Whether its numbers are 0, 1, 2 and so on.
bool isContiguous(const LayerTree::List &list);

/// The number that `name` has in a list with the same form as `list`, if it is in one.
std::optional<std::int64_t> numberIn(std::string_view list, std::string_view name);

/// Whether an entry of `lists` in resources/configs is about that list. `list` ends with its separator.
bool isListOf(const Value &entry, std::string_view list);
/// Whether its members hold the layers of stages, and so are no layers themselves.
bool holdsStages(const std::string &name, const LayerTree::List &list);

/// A list of layers, as --drop-layers sees it.
struct LayerList {
    /// The start of its keys, with the separator before the number.
    std::string start;
    std::int64_t count = 0;
    /// The ends of the keys that the first layer has, beyond all that each of the others has.
    std::vector<std::string> onlyInFirst;
    /// Whether it has a name that lists of layers have.
    bool isUsual = false;
    /// An adapter has weights in only some of its layers, so there may be more than `count`.
    bool isPartial = false;
};
/// Those that are numbered from 0, without a gap, and an adapter's. `config` may be null.
std::vector<LayerList> layerListsOf(Weights weights, const Value &config);

constexpr std::int64_t maxAdaptedLayers = 10'000;
/// Whether it is the config of an adapter that chooses its layers by number.
bool isPartialAdapter(const Value &config);

} // namespace tensorgraft::config
