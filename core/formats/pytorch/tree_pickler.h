#pragma once

#include "core/base/diagnostic.h"
#include "core/checkpoint/node.h"

namespace tensorgraft::pytorch {

struct PickledTree {
    /// The bytes of data.pkl.
    std::string pickle;
    /// The content of each storage, with the first key that uses it. Its own key is its index.
    std::vector<std::pair<std::string, TensorPtr>> storages;
    Diagnostics diagnostics;
};

enum class Purpose {
    Write,
    /// Reads nothing, and leaves the pickle incomplete.
    Check,
};

/// What came from a pickle goes back as it was, but for the changes in the tree.
PickledTree pickleTree(const Node &tree, Purpose purpose, const Context &context = {});

/// False for a leaf that pickleTree() leaves out.
bool canHold(const Node &node);

} // namespace tensorgraft::pytorch
