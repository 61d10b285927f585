#pragma once

#include "core/jobs/diff.h"
#include "widgets/document/key_tree.h"

#include <map>

namespace tensorgraft {

/// The pairs as a table, with a column for each layer and a row for each parameter.
struct LayerGrid {
    /// Those outside the layers have a column of their own, without a number.
    std::vector<std::optional<std::int64_t>> layers;
    std::vector<std::string> parameters;
    /// What all those in layers start with, such as "encoder.layer.*."; may be empty.
    std::string stem;
    /// The pair at a row and a column.
    std::map<std::pair<int, int>, std::size_t> pairAt;
    /// The row and column of each pair.
    std::vector<std::pair<int, int>> cells;

    explicit LayerGrid(const TensorPairs &pairs);
};

/// All that the headers of A and B tell, laid out for the views. Made on a worker, then never changed.
struct ComparedFiles {
    struct Row {
        /// Among its siblings.
        int position = 0;
        std::vector<int> children;
        /// For a leaf.
        std::optional<std::size_t> pair;
    };

    TensorPairs pairs;
    /// Plain values, and then metadata.
    std::vector<ValueChange> values;
    KeyTree tree;
    LayerGrid grid;
    /// By the tree's ids.
    std::vector<Row> rows;
    /// The id of each pair's leaf.
    std::vector<int> leaves;

    explicit ComparedFiles(const jobs::DiffResult &paired);
};

} // namespace tensorgraft
