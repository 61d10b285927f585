#include "core/formats/pytorch/hidden_tensors.h"

#include "core/formats/pytorch/distributed_tensors.h"

namespace tensorgraft::pytorch {

using pickle::Object;

bool HiddenTensors::areInAttribute(const Object &attribute, const Test &isListed)
{
    return search(attribute, false, isListed);
}

bool HiddenTensors::areAttachedTo(const Object &tensor, const Test &isListed)
{
    const std::string_view function = tensor.called();
    const bool hasState = function == "torch._utils._rebuild_parameter_with_state" ||
                          function.starts_with("torch._tensor._rebuild_from_type");
    // Those of a distributed tensor only number the ranks.
    return hasState && tensor.part(Object::Arguments)->size == 4 &&
           search(tensor.argument(3), true, isListed) && !isDistributedTensor(tensor);
}

bool HiddenTensors::search(const Object &start, bool startsInObject, const Test &isListed)
{
    bool isFound = false;
    for (std::vector<std::pair<const Object *, bool>> open = {{&start, startsInObject}}; !open.empty();) {
        const auto [object, isInObject] = open.back();
        open.pop_back();
        if (!object || object->items().empty() || isListed(*object) ||
            !m_seen[isInObject].insert(object).second)
            continue;
        const std::string_view function = object->called();
        if (function.starts_with("torch.") && m_finder.tensorOf(*object)) {
            isFound = isFound || isInObject || function.starts_with("torch._utils._rebuild_parameter");
            continue;
        }
        const bool isObject = object->kind == Object::Kind::Instance && !function.starts_with("collections.");
        for (const Object *item : object->items())
            open.emplace_back(item, isInObject || isObject);
    }
    return isFound;
}

} // namespace tensorgraft::pytorch
