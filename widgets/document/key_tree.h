#pragma once

#include "core/base/key_index.h"
#include "core/checkpoint/node.h"

#include <array>

namespace tensorgraft {

struct Composite;

/// One row of a tree of keys.
struct KeyNode {
    enum class Kind : std::uint8_t {
        Tensor,
        Value,
        /// Keys that share their leading segments.
        Group,
        /// Holds rows but is no part of their keys: a section, or a run of a very long list.
        Heading,
        /// Holds the parts of one weight, and has the key, `weight` and `isBulk` of the one that stands for
        /// it.
        Weight,
    };
    enum class Section : std::uint8_t { Root, Outside, Meta };

    /// Relative inside the root, and whole outside it. A group's lacks its last separator.
    std::string key;
    Kind kind = Kind::Heading;
    Section section = Section::Root;
    TensorPtr tensor;
    NodePtr value;

    /// The weight that a tensor is a part of, or null; and whether it is the part that holds the bulk.
    std::shared_ptr<const Composite> weight;
    bool isBulk = false;
    /// The key of that weight, as `key` is. Parts that share it share a row.
    std::string weightKey;
    std::string label;
    /// A value as it is shown.
    std::string valueText;
    char separator = 0;
    int parent = -1;
    /// The node and all below it have the ids [id, end).
    int end = 0;
    int leaves = 0;

    bool isLeaf() const { return kind == Kind::Tensor || kind == Kind::Value; }
    bool isRootTensor() const { return kind == Kind::Tensor && section == Section::Root; }
};

/// Keys split at `/` and `.`, in natural order or as given. A group with one child shares that child's row.
/// Node 0 holds the top rows, and ids follow the order on screen. Immutable.
class KeyTree {
public:
    /// Of each leaf, `key`, `kind`, `section`, `tensor` or `value`, `weight`, `isBulk` and `weightKey` count.
    explicit KeyTree(std::vector<KeyNode> leaves, bool keepsOrder = false);
    KeyTree(const KeyTree &) = delete;
    KeyTree &operator=(const KeyTree &) = delete;

    int size() const { return static_cast<int>(m_nodes.size()); }
    const KeyNode &operator[](int id) const { return m_nodes[id]; }
    std::vector<int> childrenOf(int id) const;
    /// The key in lower case, for searching.
    const std::string &searchKey(int id) const { return m_searchKeys[id]; }

    /// A leaf inside the root, or -1.
    int findLeaf(std::string_view key) const;
    /// The row that stands for the same thing as a node of another tree, or -1.
    int findLike(const KeyNode &node) const;

private:
    int find(const KeyIndex &index, std::string_view key) const;
    static std::size_t indexFor(const KeyNode &node);

    std::vector<KeyNode> m_nodes;
    std::vector<std::string> m_searchKeys;
    std::array<KeyIndex, 12> m_indexes;
};

using KeyTreePtr = std::shared_ptr<const KeyTree>;

/// What comes before a key's last segment, separator included.
std::string_view groupOf(std::string_view key);
/// The innermost group that holds all the keys, likewise. `keys` is not empty.
std::string_view groupOf(const std::vector<std::string> &keys);

} // namespace tensorgraft
