#include "widgets/compare/compared_files.h"

#include "core/diff/layered_key.h"

#include <algorithm>

namespace tensorgraft {
namespace {

std::vector<KeyNode> leavesOf(const TensorPairs &pairs)
{
    std::vector<KeyNode> leaves;
    leaves.reserve(pairs.size());
    for (const TensorPair &pair : pairs)
        leaves.push_back({.key = pair.key, .kind = KeyNode::Kind::Tensor});
    return leaves;
}

} // namespace

LayerGrid::LayerGrid(const TensorPairs &pairs)
{
    std::vector<LayeredKey> keys;
    keys.reserve(pairs.size());
    std::map<std::optional<std::int64_t>, int> columns;
    for (const TensorPair &pair : pairs)
        columns.emplace(keys.emplace_back(splitAtLayer(pair.key)).layer, 0);
    for (auto &[layer, column] : columns) {
        column = static_cast<int>(layers.size());
        layers.push_back(layer);
    }

    const auto layered =
        std::ranges::find_if(keys, [](const LayeredKey &key) { return key.layer.has_value(); });
    if (layered != keys.end())
        stem = layered->parameter.substr(0, layered->parameter.find('*') + 2);
    if (std::ranges::any_of(
            keys, [&](const LayeredKey &key) { return key.layer && !key.parameter.starts_with(stem); }))
        stem.clear();

    cells.resize(pairs.size());
    std::unordered_map<std::string_view, int> rows;
    for (const bool inLayers : {true, false}) {
        for (std::size_t pair = 0; pair < pairs.size(); ++pair) {
            if (keys[pair].layer.has_value() != inLayers)
                continue;
            const auto [row, isNew] = rows.emplace(keys[pair].parameter, parameters.size());
            if (isNew)
                parameters.push_back(keys[pair].parameter);
            cells[pair] = {row->second, columns.at(keys[pair].layer)};
            pairAt.emplace(cells[pair], pair);
        }
    }
}

ComparedFiles::ComparedFiles(const jobs::DiffResult &paired)
    : pairs(paired.pairs), values(paired.values), tree(leavesOf(pairs)), grid(pairs), rows(tree.size()),
      leaves(pairs.size())
{
    for (const ValueChange &change : paired.metadata)
        values.emplace_back(change).key.insert(0, "metadata: ");

    // An unused source tensor may have the name of an output.
    std::unordered_multimap<std::string_view, std::size_t> unplaced;
    for (std::size_t pair = 0; pair < pairs.size(); ++pair)
        unplaced.emplace(pairs[pair].key, pair);
    for (int id = 1; id < tree.size(); ++id) {
        std::vector<int> &siblings = rows[tree[id].parent].children;
        rows[id].position = static_cast<int>(siblings.size());
        siblings.push_back(id);
        if (tree[id].isLeaf()) {
            rows[id].pair = unplaced.extract(tree[id].key).mapped();
            leaves[*rows[id].pair] = id;
        }
    }
}

} // namespace tensorgraft
