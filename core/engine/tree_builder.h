#pragma once

#include "core/base/diagnostic.h"
#include "core/checkpoint/node.h"

#include <unordered_map>

namespace tensorgraft {

/// One step down a tree that is being built.
struct TreeStep {
    Name name;
    /// The container that held this name in the input, if any; the new one takes after it.
    NodePtr container;
};

/// Builds a tree from its leaves. A container that ends up as it was in the input is that very node.
class TreeBuilder {
public:
    /// The top takes after `model`, or else after the container of the first step that has one.
    explicit TreeBuilder(NodePtr model = {}) : m_model(std::move(model)) {}

    /// False when the place, or one on the way to it, holds a leaf already.
    bool add(std::span<const TreeStep> path, NodePtr leaf, std::string formerName = {});
    /// Sets a plain value, by names as they print. False when a tensor is in the way.
    bool setValue(std::span<const std::string> names, NodePtr value);

    NodePtr build(const std::string &key, Diagnostics &diagnostics) const;

private:
    struct Entry {
        Child child;
        /// Null for a leaf.
        std::unique_ptr<TreeBuilder> below;
    };

    Entry *find(const Name &name);
    Entry &append(Name name);
    bool holdsTensor() const;

    NodePtr m_model;
    std::vector<Entry> m_entries;
    std::unordered_multimap<std::string, std::size_t> m_positions;
};

} // namespace tensorgraft
