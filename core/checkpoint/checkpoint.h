#pragma once

#include "core/base/diagnostic.h"
#include "core/base/key_index.h"
#include "core/checkpoint/node.h"

#include <unordered_map>

namespace tensorgraft {

class Folder;
struct Model;

/// Text beside the tensors, as safetensors has it.
using Metadata = std::vector<std::pair<std::string, std::string>>;

/// Deeper or larger trees are refused. Readers check the depth themselves, as they recurse.
constexpr std::size_t maxTreeDepth = 256;
constexpr std::int64_t maxTreeNodes = 20'000'000;

/// Something wrong or odd that a reader met. Its message does not name the file.
struct Finding {
    Diagnostic diagnostic;
    /// Whole keys. It matters only to a job that uses one of them, or with none to every job.
    std::vector<std::string> keys;
};

/// What a format's reader returns, and its writer takes.
struct Contents {
    NodePtr tree;
    /// As `inspect` reports it: "safetensors", "pytorch".
    std::string format;
    /// False when the tree is one map of whole keys, whose slashes nest in a format that does.
    bool nests = true;
    /// False when the file sorts its keys, so that their order says nothing about the model.
    bool orderHasMeaning = true;
    Metadata metadata;
    std::vector<Finding> findings;

    void warn(std::string message)
    {
        findings.push_back({{Diagnostic::Severity::Warning, "input", std::move(message)}});
    }
    void problem(std::string kind, std::string message, std::vector<std::string> keys = {})
    {
        findings.push_back(
            {{Diagnostic::Severity::Problem, std::move(kind), std::move(message)}, std::move(keys)});
    }
};

/// A leaf of the tree. An empty container is one value, and so is a list of nothing but plain values.
struct Item {
    /// The names joined by `/`, escaped only where two keys would print alike.
    std::string key;
    Path path;
    NodePtr node;

    const TensorPtr &tensor() const { return node->tensor; }
    bool isTensor() const { return node->kind == Node::Kind::Tensor; }
};

/// An immutable tree of tensors and plain values, with an index of its leaves. Thread-safe.
class Checkpoint {
public:
    /// A tree that is one bare leaf gets the key `tensor` or `value`. Throws Error past the limits.
    explicit Checkpoint(Contents contents, std::string path = {}, std::shared_ptr<const Folder> folder = {});
    Checkpoint(const Checkpoint &) = delete;
    Checkpoint &operator=(const Checkpoint &) = delete;

    const Contents &contents() const { return m_contents; }
    const NodePtr &tree() const { return m_contents.tree; }
    /// As the user gave it; empty for one that is not on disk.
    const std::string &path() const { return m_path; }
    /// Where its files are, or null.
    const std::shared_ptr<const Folder> &folder() const { return m_folder; }

    /// What core/model has found out about it, or null; see modelOf().
    const std::shared_ptr<const Model> &model() const { return m_model; }
    /// For its maker, before it is shared.
    void setModel(std::shared_ptr<const Model> model) { m_model = std::move(model); }
    /// Likewise.
    void addFindings(const std::vector<Finding> &findings);

    /// In the file's order.
    const std::vector<Item> &items() const { return m_items; }
    /// By whole key; null when absent.
    const Item *find(std::string_view key) const;

private:
    Contents m_contents;
    std::string m_path;
    std::shared_ptr<const Folder> m_folder;
    std::shared_ptr<const Model> m_model;
    std::vector<Item> m_items;
    KeyIndex m_byKey;
};

using CheckpointPtr = std::shared_ptr<const Checkpoint>;

} // namespace tensorgraft
