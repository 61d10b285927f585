#pragma once

#include "core/formats/containers/pickle/pickler.h"
#include "core/formats/loss_list.h"
#include "core/formats/pytorch/graph.h"
#include "core/formats/pytorch/tree_pickler.h"

#include <functional>
#include <map>

namespace tensorgraft::pytorch {

/// The half of pickleTree() that writes tensors, and objects as their pickle had them.
class ObjectPickler {
protected:
    /// One copy of some objects of a pickle. An object with replaced children gets a scope of its own, so
    /// that it shares nothing with an unchanged copy elsewhere.
    struct Scope {
        std::unordered_map<const pickle::Object *, std::uint32_t> written;
        const pickle::Object *subject = nullptr;
        std::unordered_map<pickle::Slot, const Child *> replacedSlots;
        /// For an object's other references to its tensors, such as an LSTM's `_flat_weights`.
        std::unordered_map<const pickle::Object *, const Child *> replacedTensors;
    };

    ObjectPickler(Purpose purpose, const Context &context) : m_purpose(purpose), m_context(context) {}
    ~ObjectPickler() = default;

    /// Writes what takes the place of an object's member.
    virtual void writeChild(const Child &child) = 0;

    /// Of what is being written.
    std::string key() const;

    /// Refers to `thing` where it has been written already.
    template <typename Key, typename Memo>
    bool recalled(const Memo &memo, const Key &thing)
    {
        const auto known = memo.find(thing);
        if (known != memo.end())
            m_out.recall(known->second);
        return known != memo.end();
    }

    void writeTensor(const TensorPtr &tensor, const Origin *origin);
    void writeObject(const Graph &graph, const pickle::Object &object);
    /// Only the call, without the items and the state that follow it.
    void writeCall(const Graph &graph, const pickle::Object &instance);

    pickle::Pickler m_out;
    PickledTree m_result;
    LossList m_losses;
    std::vector<std::string> m_path;
    Scope m_unchanged;
    Scope *m_scope = &m_unchanged;
    /// The originals of the containers that are being written.
    std::unordered_map<const pickle::Object *, std::uint32_t> m_open;

private:
    void writeStorage(const StorageType &type, const void *identity,
                      const std::function<TensorPtr()> &content);
    void writeGradientFields(const Tensor &tensor, bool requiresGradient);
    /// Leaves the function and its arguments on the stack, with what `between` adds between them.
    void writeDenseParts(const TensorPtr &tensor, bool requiresGradient,
                         const std::function<void()> &between = {});
    /// Writes `tensor` in a storage of its own, but as the parameter or subclass that `original` was.
    void writeTensorLike(const Graph &graph, const pickle::Object &original, const TensorPtr &tensor);
    /// False when the object stands for neither.
    bool writeTensorOrStorage(const Graph &graph, const pickle::Object &object);

    void remember(const pickle::Object &object);
    void writeSlot(const Graph &graph, pickle::Slot slot);
    void writeItems(const Graph &graph, const pickle::Object &container, pickle::Op closing);
    void writeInstance(const Graph &graph, const pickle::Object &instance);
    void writeString(const Graph &graph, const pickle::Object &string);

    Purpose m_purpose;
    const Context &m_context;
    int m_depth = 0;
    std::map<std::pair<const Tensor *, const pickle::Object *>, std::uint32_t> m_tensors;
    std::unordered_map<const void *, std::size_t> m_storages;
};

} // namespace tensorgraft::pytorch
