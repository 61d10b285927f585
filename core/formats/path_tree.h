#pragma once

#include "core/checkpoint/checkpoint.h"

namespace tensorgraft {

/// Builds containers from a list of leaves and their paths, in order of first mention.
class PathTree {
public:
    /// Returns false, and adds nothing, when the path runs through a leaf or is already there.
    /// Throws Error for a path that is empty or too deep.
    bool add(const Path &path, NodePtr leaf);
    /// A container whose names are the integers from 0, in order, becomes a list.
    NodePtr build() const { return build(m_branches.front()); }

private:
    struct Branch {
        Name name;
        NodePtr leaf;
        /// Indices into m_branches.
        std::vector<std::size_t> children;
        std::unordered_map<std::string, std::size_t> childByName;
    };

    NodePtr build(const Branch &branch) const;

    std::vector<Branch> m_branches = {Branch()};
};

} // namespace tensorgraft
