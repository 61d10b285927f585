#include "core/checkpoint/checkpoint.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

namespace tensorgraft {
namespace {

constexpr std::int64_t maxKeyBytes = std::int64_t{2} << 30;

/// Sizes a tree as if its shared nodes were copies, in time that follows the distinct containers.
class TreeMeter {
public:
    struct Size {
        std::int64_t nodes = 1;
        /// The memory of every node's path and key together.
        std::int64_t keyBytes = 0;
        std::size_t depth = 0;
    };

    Size measure(const Node &node, std::size_t depth)
    {
        if (node.children.empty())
            return {};
        const auto known = m_sizes.find(&node);
        Size size = known == m_sizes.end() ? Size() : known->second;
        if (depth + size.depth > maxTreeDepth)
            throw Error(fmt::format("its containers nest more than {} deep", maxTreeDepth));
        if (known != m_sizes.end())
            return size;
        for (const Child &child : node.children) {
            const Size below = measure(*child.node, depth + 1);
            size.nodes += below.nodes;
            size.keyBytes +=
                below.keyBytes + below.nodes * (2 * std::ssize(child.name.text) + std::int64_t{sizeof(Name)});
            size.depth = std::max(size.depth, below.depth + 1);
            if (size.nodes > maxTreeNodes || size.keyBytes > maxKeyBytes)
                throw Error(fmt::format("it expands to more than {} entries or 2 GiB of keys", maxTreeNodes));
        }
        return m_sizes[&node] = size;
    }

private:
    std::unordered_map<const Node *, Size> m_sizes;
};

bool isPlainList(const Node &node)
{
    return node.isSequence() && std::ranges::all_of(node.children, [](const Child &child) {
               return child.node->kind == Node::Kind::Value || isPlainList(*child.node);
           });
}

void collectItems(const Node &container, Path &path, const std::string &prefix, std::vector<Item> &items)
{
    for (const Child &child : container.children) {
        path.push_back(child.name);
        if (child.node->children.empty() || isPlainList(*child.node))
            items.push_back({prefix + child.name.text, path, child.node});
        else
            collectItems(*child.node, path, prefix + child.name.text + '/', items);
        path.pop_back();
    }
}

/// A slash inside a name becomes `\/`, and a name that is not text starts with `\#`.
std::string escapedKey(const Path &path)
{
    std::string key;
    for (const Name &name : path) {
        key += &name == path.data() ? "" : "/";
        key += name.kind == Name::Kind::Text ? "" : "\\#";
        for (const char c : name.text)
            key.append(c == '/' ? 1 : 0, '\\').append(1, c);
    }
    return key;
}

void escapeAmbiguousKeys(std::vector<Item> &items)
{
    std::unordered_map<std::string, std::int64_t> uses;
    for (const Item &item : items)
        ++uses[item.key];
    std::unordered_set<std::string> taken;
    for (Item &item : items) {
        if (uses[item.key] > 1)
            item.key = escapedKey(item.path);
        while (!taken.insert(item.key).second)
            item.key += fmt::format("\\~{}", &item - items.data());
    }
}

} // namespace

Checkpoint::Checkpoint(Contents contents, std::string path, std::shared_ptr<const Folder> folder)
    : m_contents(std::move(contents)), m_path(std::move(path)), m_folder(std::move(folder))
{
    NodePtr &top = m_contents.tree;
    if (top->children.empty() && top->kind != Node::Kind::Map && !top->isSequence())
        top = mapNode({{{top->kind == Node::Kind::Tensor ? "tensor" : "value"}, top}});
    TreeMeter().measure(*top, 0);
    Path names;
    m_items.reserve(top->children.size());
    collectItems(*top, names, {}, m_items);

    const auto indexKeys = [this] {
        m_byKey = KeyIndex(m_items.size());
        return std::ranges::none_of(m_items, [this](const Item &item) {
            return m_byKey.add(item.key, &item - m_items.data(), m_items, &Item::key) != nullptr;
        });
    };
    if (!indexKeys()) {
        escapeAmbiguousKeys(m_items);
        indexKeys();
    }
}

void Checkpoint::addFindings(const std::vector<Finding> &findings)
{
    m_contents.findings.insert(m_contents.findings.end(), findings.begin(), findings.end());
}

const Item *Checkpoint::find(std::string_view key) const
{
    return m_byKey.find(key, m_items, &Item::key);
}

} // namespace tensorgraft
