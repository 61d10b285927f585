#include "core/engine/tree_builder.h"

#include <fmt/core.h>

namespace tensorgraft {

TreeBuilder::Entry *TreeBuilder::find(const Name &name)
{
    for (auto [at, end] = m_positions.equal_range(name.text); at != end; ++at) {
        const Name &known = m_entries[at->second].child.name;
        if (known == name && (name.kind != Name::Kind::Other || known.native == name.native))
            return &m_entries[at->second];
    }
    return nullptr;
}

TreeBuilder::Entry &TreeBuilder::append(Name name)
{
    m_positions.emplace(name.text, m_entries.size());
    return m_entries.emplace_back(Entry{{std::move(name)}});
}

bool TreeBuilder::add(std::span<const TreeStep> path, NodePtr leaf, std::string formerName)
{
    m_model = m_model ? m_model : path[0].container;
    Entry *entry = find(path[0].name);
    if (entry && (path.size() == 1 || !entry->below))
        return false;
    entry = entry ? entry : &append(path[0].name);
    if (path.size() == 1) {
        entry->child.node = std::move(leaf);
        entry->child.formerName = std::move(formerName);
        return true;
    }
    if (!entry->below)
        entry->below = std::make_unique<TreeBuilder>();
    return entry->below->add(path.subspan(1), std::move(leaf), std::move(formerName));
}

bool TreeBuilder::holdsTensor() const
{
    return std::ranges::any_of(m_entries, [](const Entry &entry) {
        return entry.below ? entry.below->holdsTensor() : entry.child.node->tensor != nullptr;
    });
}

bool TreeBuilder::setValue(std::span<const std::string> names, NodePtr value)
{
    const auto known = m_positions.find(names[0]);
    Entry &entry = known == m_positions.end() ? append({names[0]}) : m_entries[known->second];
    const NodePtr old = entry.child.node;
    if (old && old->tensor)
        return false;
    if (names.size() == 1) {
        if (entry.below && entry.below->holdsTensor())
            return false;
        entry = {{entry.child.name, std::move(value)}};
        return true;
    }
    if (!entry.below) {
        // A list of plain values is one leaf until something inside it changes.
        entry.below = std::make_unique<TreeBuilder>(old && old->kind != Node::Kind::Value ? old : nullptr);
        for (const Child &child : old ? old->children : std::vector<Child>())
            entry.below->append(child.name).child.node = child.node;
    }
    return entry.below->setValue(names.subspan(1), std::move(value));
}

NodePtr TreeBuilder::build(const std::string &key, Diagnostics &diagnostics) const
{
    Node node =
        m_model ? Node{m_model->kind, {}, {}, m_model->value, m_model->typeName, m_model->native} : Node();
    bool numbered = true;
    for (const Entry &entry : m_entries) {
        numbered =
            numbered && (!node.isSequence() || entry.child.name.text == std::to_string(node.children.size()));
        node.children.push_back(entry.child);
        if (entry.below)
            node.children.back().node = entry.below->build(key + entry.child.name.text + '/', diagnostics);
    }
    const auto same = [](const Child &a, const Child &b) { return a.name == b.name && a.node == b.node; };
    if (m_model && std::ranges::equal(node.children, m_model->children, same))
        return m_model;
    if (!numbered) {
        diagnostics.push_back(
            {Diagnostic::Severity::Warning, "changed",
             fmt::format("the list {} no longer counts from 0 without a gap, so it is written as a map",
                         key.empty() ? "/" : key)});
        return mapNode(std::move(node.children));
    }
    return std::make_shared<Node>(std::move(node));
}

} // namespace tensorgraft
