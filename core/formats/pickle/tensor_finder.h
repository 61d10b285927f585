#pragma once

#include "core/formats/pickle/graph.h"

#include <map>
#include <unordered_set>

namespace tensorgraft::pickle {

/// Recognises the calls that rebuild torch tensors and NumPy arrays, and records them in a Graph.
class TensorFinder {
public:
    explicit TensorFinder(Graph &graph);

    /// Null for an object that is no tensor. Throws Error for a broken one.
    TensorPtr tensorOf(const Object &object);
    pytorch::StoragePtr storageOf(const Object &object);

    /// Whether another tensor was made of this one, as a sparse tensor is of its indices.
    bool isPart(const Object &object) const { return m_parts.contains(&object); }

private:
    TensorPtr evaluate(std::string_view function, const Object &arguments, const Object *state);
    TensorPtr optionalPart(const Object &object);
    TensorPtr part(const Object &object);
    pytorch::StoragePtr requireStorage(const Object &object);
    TensorPtr view(const Object &arguments, const pytorch::StoragePtr &storage, DType dtype);
    TensorPtr dense(const Object &arguments, bool namesDType);
    TensorPtr quantised(const Object &arguments);
    TensorPtr sparse(const Object &arguments);
    TensorPtr channelNumbers(const Object &object);

    Graph &m_graph;
    std::unordered_set<const Object *> m_parts;
    std::pmr::monotonic_buffer_resource m_memory;
    /// By storage, and by dtype, offset, shape and strides in a row. Equal views are tied.
    std::pmr::map<std::pair<const pytorch::Storage *, std::pmr::vector<std::int64_t>>, TensorPtr> m_views{
        &m_memory};
    std::unordered_map<const Object *, pytorch::StoragePtr> m_embeddedStorages;
    std::int64_t m_listedScales = 0;
    int m_depth = 0;
};

} // namespace tensorgraft::pickle
