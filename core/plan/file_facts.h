#pragma once

#include "core/checkpoint/root.h"
#include "core/recipe/expression.h"

#include <map>

namespace tensorgraft {

/// What expressions can read of the source or the target besides its tensors. The methods throw Error.
class FileFacts {
public:
    struct File {
        /// Empty, or ending in a slash.
        std::string prefix;
        const Checkpoint *checkpoint;
    };

    /// `files` are those that `side` is made of; all must outlive this. `whose` is "source" or "target".
    FileFacts(const Rooted &side, std::vector<File> files, std::string_view whose);

    /// A plain value or a container, by its key from the root, or else from the top of a file.
    /// `fallback` may be null, and absence is then an error.
    SharedValue value(const std::string &key, const Value *fallback);
    SharedValue metadata(const std::string &name, const Value *fallback);

    /// For keys that are about to be taken in the file's order.
    void requireOrder(const std::vector<std::string_view> &keys);

private:
    const Node *findNode(const Checkpoint &checkpoint, const std::string &key);
    const Node *findNode(const std::string &key);
    /// The prefix of the source that a key of `side` is from.
    std::string_view prefixOf(std::string_view key) const;
    bool isSorted(std::string_view prefix) const;

    const Rooted &m_side;
    std::vector<File> m_files;
    std::string_view m_whose;
    /// These are filled on first need.
    std::map<const Checkpoint *, std::unordered_map<std::string, const Node *>> m_containers;
    std::vector<NodePtr> m_nestedValues;
    std::unordered_map<const Node *, SharedValue> m_values;
    std::unordered_map<std::string, std::pair<const std::string *, SharedValue>> m_metadata;
    std::map<std::string_view, bool> m_isSorted;
};

} // namespace tensorgraft
