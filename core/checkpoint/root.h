#pragma once

#include "core/checkpoint/checkpoint.h"

namespace tensorgraft {

/// The root that is the whole file.
constexpr std::string_view wholeFile = "/";

struct RootChoice {
    /// A key prefix without its last slash ("optimizer/target"), or `wholeFile`.
    std::string root;
    /// Other subtrees that may hold weights, such as `model_ema`.
    std::vector<std::string> others;
};

/// Finds the subtree that holds the weights. A slash inside a name is no container. In a format without
/// containers it stands for one, but only where that leaves no weights outside.
RootChoice detectRoot(const Checkpoint &checkpoint);

/// What `Rooted` should try: the root that was given, or without one the others.
std::vector<std::string> wantedRoots(const std::string &given, const std::vector<std::string> &others = {});

/// A checkpoint seen from a root: what rules, `match` and `diff` work on. Cheap to copy.
class Rooted {
public:
    /// Takes the first of `wanted` that exists, or detects the root when `wanted` is empty.
    /// Throws FileError, with the candidates, when none exists.
    explicit Rooted(CheckpointPtr checkpoint, const std::vector<std::string> &wanted = {});

    const CheckpointPtr &checkpoint() const { return m_checkpoint; }
    const std::string &root() const { return m_root; }
    /// Whether nobody named the root.
    bool isDetected() const { return m_isDetected; }
    const std::vector<std::string> &otherRoots() const { return m_others; }

    /// The tensors and plain values inside the root, in the file's order.
    const std::vector<const Item *> &items() const { return *m_items; }
    bool contains(const Item &item) const { return item.key.starts_with(m_prefix); }
    /// The key of an item inside the root, relative to the root.
    std::string_view keyOf(const Item &item) const
    {
        return std::string_view(item.key).substr(m_prefix.size());
    }
    std::string wholeKey(std::string_view key) const { return m_prefix + std::string(key); }
    /// By relative key; null when absent.
    const Item *find(std::string_view key) const;
    TensorPtr findTensor(std::string_view key) const;

private:
    CheckpointPtr m_checkpoint;
    std::string m_root;
    std::string m_prefix;
    bool m_isDetected;
    std::vector<std::string> m_others;
    std::shared_ptr<const std::vector<const Item *>> m_items;
};

/// The tensors outside the root that a model may need, in the file's order: all but training state, averages
/// of the weights, derived buffers, and those that are tied to a tensor inside.
std::vector<const Item *> weightsOutside(const Rooted &rooted);

} // namespace tensorgraft
