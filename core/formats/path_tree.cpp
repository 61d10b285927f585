#include "core/formats/path_tree.h"

#include <fmt/core.h>

namespace tensorgraft {

bool PathTree::add(const Path &path, NodePtr leaf)
{
    if (path.empty() || path.size() > maxTreeDepth)
        throw Error(fmt::format("a key has {} levels, and must have 1 to {}", path.size(), maxTreeDepth));
    std::size_t at = 0;
    bool isNew = false;
    for (const Name &name : path) {
        if (m_branches[at].leaf)
            return false;
        const std::string id = (name.kind == Name::Kind::Text ? "t" : "#") + name.text;
        const std::size_t next = m_branches[at].childByName.try_emplace(id, m_branches.size()).first->second;
        isNew = next == m_branches.size();
        if (isNew) {
            m_branches[at].children.push_back(next);
            m_branches.push_back({name});
        }
        at = next;
    }
    if (isNew)
        m_branches[at].leaf = std::move(leaf);
    return isNew;
}

NodePtr PathTree::build(const Branch &branch) const
{
    if (branch.leaf)
        return branch.leaf;
    Node node{.kind = branch.children.empty() ? Node::Kind::Map : Node::Kind::List};
    for (const std::size_t index : branch.children) {
        const Branch &child = m_branches[index];
        if (child.name != Name::integer(std::ssize(node.children)))
            node.kind = Node::Kind::Map;
        node.children.push_back({child.name, build(child)});
    }
    return std::make_shared<Node>(std::move(node));
}

} // namespace tensorgraft
