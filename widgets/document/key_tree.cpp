#include "widgets/document/key_tree.h"

#include "core/base/text.h"

#include <algorithm>
#include <unordered_map>

namespace tensorgraft {
namespace {

using Kind = KeyNode::Kind;
using Section = KeyNode::Section;

constexpr std::size_t deepestGroup = 32;
/// A view lays out all children of a row at once, so longer lists are cut into runs.
constexpr std::size_t longestRun = 1000;

/// What follows the weight's module in a part's key, so that layers have the same labels. An adapter spells
/// the way to the module differently, and may have a prefix that tells it from another.
std::string partLabel(std::string_view key, std::string_view weightKey)
{
    const std::string_view group = groupOf(weightKey);
    if (key.starts_with(group))
        return std::string(key.substr(group.size()));
    const std::string_view module = group.substr(groupOf(group.substr(0, group.size() - 1)).size());
    const std::size_t at = key.rfind(module);
    const std::size_t prefix = key.find('/') + 1;
    return at == std::string_view::npos || at < prefix
               ? std::string(key)
               : std::string(key.substr(0, prefix)) + std::string(key.substr(at + module.size()));
}

class TreeBuilder {
public:
    TreeBuilder(std::vector<KeyNode> leaves, bool keepsOrder)
        : m_leaves(std::move(leaves)), m_keepsOrder(keepsOrder)
    {
        m_drafts.reserve(2 * m_leaves.size());
        for (std::size_t leaf = 0; leaf < m_leaves.size(); ++leaf)
            add(static_cast<int>(leaf));
    }

    std::vector<KeyNode> build()
    {
        m_nodes.reserve(m_drafts.size());
        m_nodes.emplace_back();
        emitChildren(static_cast<int>(Section::Root), 0);
        emitSection(Section::Outside, "Outside the root");
        emitSection(Section::Meta, "Metadata");
        close(0);
        return std::move(m_nodes);
    }

private:
    struct Draft {
        /// A leaf's key, or a group's with its last separator.
        std::string_view path;
        int leaf = -1;
        std::vector<int> children;
        /// Of a weight in parts: its leaves, the bulk first.
        std::vector<int> parts;
    };

    void add(int leaf)
    {
        const KeyNode &node = m_leaves[leaf];
        if (node.weightKey.empty()) {
            place(node.key, leaf);
            return;
        }
        const auto [weight, isNew] = m_weights.try_emplace(node.weightKey);
        if (isNew)
            weight->second = place(node.weightKey, leaf);
        std::vector<int> &parts = m_drafts[weight->second].parts;
        parts.insert(node.isBulk ? parts.begin() : parts.end(), leaf);
    }

    int place(std::string_view key, int leaf)
    {
        const Section section = m_leaves[leaf].section;
        // Most keys are in the groups of the one before.
        while (!m_lastGroups.empty() && (section != m_lastSection || !isInside(key, m_lastGroups.back())))
            m_lastGroups.pop_back();
        m_lastSection = section;
        int parent = m_lastGroups.empty() ? static_cast<int>(section) : m_lastGroups.back();
        std::size_t start = m_drafts[parent].path.size();
        while (m_lastGroups.size() < deepestGroup && section != Section::Meta) {
            const std::size_t cut = key.find_first_of("./", start + 1);
            if (cut == std::string_view::npos || cut + 1 == key.size())
                break;
            start = cut + 1;
            const auto [group, isNew] =
                m_groups[static_cast<int>(section)].try_emplace(key.substr(0, start), m_drafts.size());
            if (isNew)
                addDraft(parent, {group->first});
            parent = m_lastGroups.emplace_back(group->second);
        }
        addDraft(parent, {key, leaf});
        return static_cast<int>(m_drafts.size()) - 1;
    }

    bool isInside(std::string_view key, int group) const
    {
        return key.size() > m_drafts[group].path.size() && key.starts_with(m_drafts[group].path);
    }

    void addDraft(int parent, Draft draft)
    {
        m_drafts[parent].children.push_back(static_cast<int>(m_drafts.size()));
        m_drafts.push_back(std::move(draft));
    }

    int open(KeyNode &&node, int parent)
    {
        node.parent = parent;
        if (node.value) {
            const bool isObject = node.value->kind == Node::Kind::Object;
            node.valueText = isObject ? node.value->typeName : describe(plainValue(*node.value));
        }
        m_nodes.push_back(std::move(node));
        return static_cast<int>(m_nodes.size()) - 1;
    }

    void close(int id)
    {
        KeyNode &node = m_nodes[id];
        node.end = static_cast<int>(m_nodes.size());
        node.leaves += node.isLeaf() ? 1 : 0;
        if (node.parent >= 0)
            m_nodes[node.parent].leaves += node.leaves;
    }

    void emitSection(Section section, const char *title)
    {
        if (m_drafts[static_cast<int>(section)].children.empty())
            return;
        const int id = open({.section = section, .label = title}, 0);
        emitChildren(static_cast<int>(section), id);
        close(id);
    }

    void emitChildren(int draft, int parent)
    {
        std::vector<int> &children = m_drafts[draft].children;
        const std::size_t skip = m_drafts[draft].path.size();
        const auto nameOf = [&](int child) {
            const std::string_view name = m_drafts[child].path.substr(skip);
            return name.substr(0, name.size() - (m_drafts[child].leaf < 0 ? 1 : 0));
        };
        const auto isBefore = [&](int a, int b) { return naturalLess(nameOf(a), nameOf(b)); };
        if (!m_keepsOrder && !std::ranges::is_sorted(children, isBefore))
            std::ranges::stable_sort(children, isBefore);
        const bool inRuns = children.size() > 2 * longestRun;
        for (std::size_t first = 0; first < children.size(); first += longestRun) {
            const std::size_t end = std::min(first + longestRun, children.size());
            int holder = parent;
            if (inRuns) {
                holder = open({.key = std::string(m_drafts[children[first]].path),
                               .section = m_nodes[parent].section,
                               .label = std::string(nameOf(children[first])) + " … " +
                                        std::string(nameOf(children[end - 1]))},
                              parent);
            }
            for (std::size_t i = first; i < end; ++i)
                emitRow(children[i], holder, skip);
            if (inRuns)
                close(holder);
        }
    }

    void emitRow(int draft, int parent, std::size_t skip)
    {
        while (m_drafts[draft].children.size() == 1)
            draft = m_drafts[draft].children.front();
        const std::string_view path = m_drafts[draft].path;
        if (!m_drafts[draft].parts.empty()) {
            emitWeight(m_drafts[draft], parent, skip);
            return;
        }
        KeyNode node = m_drafts[draft].leaf >= 0
                           ? m_leaves[m_drafts[draft].leaf]
                           : KeyNode{.key = std::string(path.substr(0, path.size() - 1)),
                                     .kind = Kind::Group,
                                     .section = m_nodes[parent].section,
                                     .separator = path.back()};
        node.label = node.key.substr(skip);
        const int id = open(std::move(node), parent);
        emitChildren(draft, id);
        close(id);
    }

    void emitWeight(const Draft &weight, int parent, std::size_t skip)
    {
        KeyNode row = m_leaves[weight.parts.front()];
        row.kind = Kind::Weight;
        row.tensor = nullptr;
        row.value = nullptr;
        row.label = weight.path.substr(skip);
        const int id = open(std::move(row), parent);
        for (const int leaf : weight.parts) {
            KeyNode part = m_leaves[leaf];
            part.label = partLabel(part.key, weight.path);
            close(open(std::move(part), id));
        }
        close(id);
    }

    std::vector<KeyNode> m_leaves;
    bool m_keepsOrder;
    /// The first three stand for the sections.
    std::vector<Draft> m_drafts{3};
    std::array<std::unordered_map<std::string_view, int>, 3> m_groups;
    /// Those of the last key, from the outermost.
    std::vector<int> m_lastGroups;
    Section m_lastSection = Section::Root;
    std::unordered_map<std::string_view, int> m_weights;
    std::vector<KeyNode> m_nodes;
};

} // namespace

KeyTree::KeyTree(std::vector<KeyNode> leaves, bool keepsOrder)
    : m_nodes(TreeBuilder(std::move(leaves), keepsOrder).build())
{
    m_searchKeys.reserve(m_nodes.size());
    m_indexes.front() = KeyIndex(m_nodes.front().leaves);
    for (int id = 0; id < size(); ++id) {
        m_searchKeys.push_back(m_nodes[id].isLeaf() ? lowerCase(m_nodes[id].key) : std::string());
        m_indexes[indexFor(m_nodes[id])].add(m_nodes[id].key, id, m_nodes, &KeyNode::key);
    }
}

std::vector<int> KeyTree::childrenOf(int id) const
{
    std::vector<int> children;
    for (int child = id + 1; child < m_nodes[id].end; child = m_nodes[child].end)
        children.push_back(child);
    return children;
}

int KeyTree::find(const KeyIndex &index, std::string_view key) const
{
    const KeyNode *found = index.find(key, m_nodes, &KeyNode::key);
    return found ? static_cast<int>(found - m_nodes.data()) : -1;
}

int KeyTree::findLeaf(std::string_view key) const
{
    return find(m_indexes.front(), key);
}

int KeyTree::findLike(const KeyNode &node) const
{
    return find(m_indexes[indexFor(node)], node.key);
}

std::size_t KeyTree::indexFor(const KeyNode &node)
{
    return 4 * static_cast<std::size_t>(node.section) +
           (node.isLeaf() ? 0 : static_cast<std::size_t>(node.kind) - 1);
}

std::string_view groupOf(std::string_view key)
{
    return key.substr(0, key.find_last_of("./") + 1);
}

std::string_view groupOf(const std::vector<std::string> &keys)
{
    std::string_view shared = keys.front();
    for (const std::string &key : keys)
        shared = {shared.begin(), std::ranges::mismatch(shared, key).in1};
    return groupOf(shared);
}

} // namespace tensorgraft
