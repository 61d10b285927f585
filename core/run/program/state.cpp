#include "core/run/program/state.h"

#include "core/run/program/stored_tensor.h"

#include <unordered_set>

namespace tensorgraft {

ModelState stateOf(const Program &program)
{
    using Stored = compute::Graph::Stored;
    std::unordered_map<std::string, const Stored *> inGraph;
    for (const Stored &stored : program.graph.stored) {
        if (stored.kind != Stored::Kind::Constant)
            inGraph[stored.key] = &stored;
    }
    KeyedTensors tensors =
        plainTensorsIn(program.weights, [&](const std::string &key) { return inGraph.contains(key); });
    std::unordered_set<std::string> inFiles;
    for (const KeyedTensor &one : tensors)
        inFiles.insert(one.name);
    for (const Stored &stored : program.graph.stored) {
        if (inGraph.contains(stored.key) && !inFiles.contains(stored.key))
            tensors.push_back({stored.key});
    }

    ModelState state{.own = program.weights, .isTarget = true};
    std::unordered_map<const Tensor *, std::size_t> owners;
    for (const auto &[key, filed] : tensors) {
        const auto found = inGraph.find(key);
        const Stored *stored = found == inGraph.end() ? nullptr : found->second;
        const TensorPtr tensor = stored ? storedTensor(program, *stored) : filed;
        const std::size_t slot = state.slotList.size();
        const std::size_t owner = filed ? owners.try_emplace(filed.get(), slot).first->second : slot;
        const bool isParameter = stored && stored->kind == Stored::Kind::Parameter;
        state.slotList.push_back({key, tensor->dtype(), tensor->shape(), isParameter, owner});
        state.tensors.push_back(tensor);
        state.isOptional.push_back(!stored || (!filed && !isParameter));
        // Of tied keys, the graph may know only a later one.
        if (stored && state.isOptional[owner] && owner != slot) {
            state.slotList[owner] = {state.slotList[owner].name, tensor->dtype(), tensor->shape(),
                                     isParameter, owner};
            state.tensors[owner] = tensor;
            state.isOptional[owner] = false;
        }
    }
    for (compute::Slot &slot : state.slotList)
        slot.dtype = state.slotList[slot.owner].dtype;
    return state;
}

} // namespace tensorgraft
