// Both are `_rebuild_from_type_v2(_rebuild_wrapper_subclass, class, (class, dtype, size, …), state)`. A
// DTensor's state has `_local_tensor` and a `_spec` with `placements`. A ShardedTensor's is a tuple that
// starts with the list of local shards, each with a `tensor`.

#include "core/formats/pytorch/distributed_tensors.h"

#include "core/formats/containers/pickle/describe.h"

#include <algorithm>

namespace tensorgraft::pytorch {
namespace {

using pickle::Object;

class LocalTensor final : public Tensor {
public:
    LocalTensor(TensorPtr values, std::string storedAs)
        : Tensor(values->dtype(), values->shape()), m_values(std::move(values)),
          m_storedAs(std::move(storedAs))
    {
    }

    std::optional<FileRange> fileRange(std::int64_t first, std::int64_t count) const override
    {
        return m_values->fileRange(first, count);
    }
    bool hasData() const override { return m_values->hasData(); }
    std::string storedAs() const override { return m_storedAs; }

private:
    void readElements(std::int64_t first, std::int64_t count, std::byte *out,
                      const Context &context) const override
    {
        m_values->read(first, count, out, context);
    }

    TensorPtr m_values;
    std::string m_storedAs;
};

std::string_view classNameOf(const Object &distributed)
{
    const std::string_view name = distributed.argument(1).text();
    return name.substr(name.rfind('.') + 1);
}

} // namespace

const Object *fieldOf(const Object *state, std::string_view name)
{
    if (!state || !state->isSequence())
        return state ? state->find(name) : nullptr;
    const Object *found = state->size == 2 ? state->at(1).find(name) : nullptr;
    return found || state->size == 0 ? found : state->at(0).find(name);
}

bool isDistributedTensor(const Object &object)
{
    return object.called().starts_with("torch._tensor._rebuild_from_type") &&
           object.part(Object::Arguments)->size == 4 &&
           object.argument(1).text().starts_with("torch.distributed.") &&
           (classNameOf(object) == "DTensor" || classNameOf(object) == "ShardedTensor");
}

const Object *localTensorOf(const Object &distributed)
{
    const Object &state = distributed.argument(3);
    if (classNameOf(distributed) == "DTensor")
        return fieldOf(&state, "_local_tensor");
    const Object &shards = state.at(0);
    return shards.size == 1 ? fieldOf(shards.at(0).part(Object::State), "tensor") : nullptr;
}

bool isOneRanksPart(const Object &distributed, const Tensor &local)
{
    if (local.shape() != distributed.argument(2).at(2).asIntegers())
        return true;
    const Object *spec = fieldOf(&distributed.argument(3), "_spec");
    const Object *placements = spec ? fieldOf(spec->part(Object::State), "placements") : nullptr;
    return placements && placements->isSequence() &&
           std::ranges::any_of(placements->items(), [](const Object *placement) {
               return pickle::classOf(*placement).ends_with("Partial");
           });
}

TensorPtr asStoredIn(const Object &distributed, TensorPtr local)
{
    return std::make_shared<LocalTensor>(std::move(local), std::string(classNameOf(distributed)));
}

} // namespace tensorgraft::pytorch
