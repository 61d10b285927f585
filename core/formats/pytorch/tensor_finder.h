#pragma once

#include "core/formats/pytorch/graph.h"

#include <map>
#include <unordered_set>

namespace tensorgraft::pytorch {

/// Recognises the calls that rebuild torch tensors and NumPy arrays, and records them in a Graph.
class TensorFinder {
public:
    explicit TensorFinder(Graph &graph);

    /// Null for an object that is no tensor. Throws Error for a broken one.
    TensorPtr tensorOf(const pickle::Object &object);
    StoragePtr storageOf(const pickle::Object &object);

    /// Whether another tensor was made of this one, as a sparse tensor is of its indices.
    bool isPart(const pickle::Object &object) const { return m_parts.contains(&object); }
    /// The distributed tensors met so far of which other ranks hold more.
    const std::unordered_set<const pickle::Object *> &ranksParts() const { return m_ranksParts; }

private:
    TensorPtr distributed(const pickle::Object &object);
    TensorPtr evaluate(std::string_view function, const pickle::Object &arguments,
                       const pickle::Object *state);
    TensorPtr optionalPart(const pickle::Object &object);
    TensorPtr part(const pickle::Object &object);
    StoragePtr requireStorage(const pickle::Object &object);
    TensorPtr view(const pickle::Object &arguments, const StoragePtr &storage, DType dtype);
    TensorPtr dense(const pickle::Object &arguments, bool namesDType);
    TensorPtr quantised(const pickle::Object &arguments);
    TensorPtr sparse(const pickle::Object &arguments);
    TensorPtr channelNumbers(const pickle::Object &object);

    Graph &m_graph;
    std::unordered_set<const pickle::Object *> m_parts;
    std::unordered_set<const pickle::Object *> m_ranksParts;
    std::pmr::monotonic_buffer_resource m_memory;
    /// By storage, and by dtype, offset, shape and strides in a row. Equal views are tied.
    std::pmr::map<std::pair<const Storage *, std::pmr::vector<std::int64_t>>, TensorPtr> m_views{&m_memory};
    std::unordered_map<const pickle::Object *, StoragePtr> m_embeddedStorages;
    std::int64_t m_listedScales = 0;
    int m_depth = 0;
};

} // namespace tensorgraft::pytorch
