#pragma once

#include "core/model/encodings/scheme.h"
#include "core/model/parts/composite.h"

#include <unordered_set>

namespace tensorgraft::encodings {

/// "a.b." and "weight" of "a.b.weight".
std::string layerOf(std::string_view key);
std::string_view leafOf(std::string_view key);
/// For a key that ends with `suffix`.
std::string withoutSuffix(std::string_view key, std::string_view suffix);

/// A checkpoint whose items are being sorted into composites. An item, or a composite, is free until it is
/// taken as a part.
class Search {
public:
    Search(const Checkpoint &checkpoint, const ModelFolder &folder, const Context &context);

    const Checkpoint &checkpoint() const { return m_checkpoint; }
    const Context &context() const { return m_context; }

    /// Visits the free tensors whose dtypes could hold codes. Ordinary checkpoints have few or none.
    void forEachNarrow(const std::function<void(const std::string &key, const Tensor &tensor)> &visit);
    /// A free tensor, or the value of a free composite; else null.
    TensorPtr tensor(const std::string &key) const;
    /// Whether an item or a composite has the key, free or not.
    bool isInUse(const std::string &key) const;
    /// The free items whose keys start so, by key.
    std::vector<const Item *> startingWith(std::string_view prefix);
    /// An entry of the file's metadata, or null.
    const std::string *metadata(std::string_view name) const;
    const Scheme &schemeOf(std::string_view key);

    /// Empty unless the key is free.
    std::optional<Composite::Part> take(const std::string &key);
    void add(Composite composite);
    Composites finish() { return std::move(m_composites); }

private:
    bool isFree(const Item &item) const { return !m_isTaken[&item - m_checkpoint.items().data()]; }
    const Composite *freeComposite(const std::string &key) const;

    const Checkpoint &m_checkpoint;
    const ModelFolder &m_folder;
    const Context &m_context;
    std::vector<const Item *> m_narrow;
    std::vector<bool> m_isTaken;
    /// Made on first need.
    std::vector<const Item *> m_sorted;
    std::unordered_map<std::string_view, const std::string *> m_metadata;
    std::unordered_map<const Component *, Scheme> m_schemes;

    Composites m_composites;
    KeyIndex m_byKey;
    std::unordered_set<std::string> m_takenComposites;
    std::unordered_map<const Tensor *, std::size_t> m_byBulk;
};

} // namespace tensorgraft::encodings
