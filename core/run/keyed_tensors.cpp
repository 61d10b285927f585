#include "core/run/keyed_tensors.h"

#include "core/base/text.h"
#include "core/tensor/stored.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft {

KeyedTensors tensorsIn(const Checkpoint &checkpoint)
{
    KeyedTensors tensors;
    for (const Item &item : checkpoint.items()) {
        if (item.isTensor())
            tensors.push_back({item.key, item.tensor()});
    }
    return tensors;
}

Contents contentsOf(const KeyedTensors &tensors)
{
    std::vector<Child> children;
    for (const auto &[name, tensor] : tensors)
        children.push_back({{name}, tensorNode(tensor)});
    return {.tree = mapNode(std::move(children)), .nests = false};
}

bool isWithin(std::string_view key, std::string_view name)
{
    return key.starts_with(name) && (key.size() == name.size() || key[name.size()] == '/');
}

KeyedTensors within(const KeyedTensors &tensors, std::string_view name)
{
    KeyedTensors found;
    for (const auto &[key, tensor] : tensors) {
        if (isWithin(key, name))
            found.push_back({key.substr(std::min(key.size(), name.size() + 1)), tensor});
    }
    return found;
}

KeyedTensors chosenFrom(const KeyedTensors &tensors, std::string_view name, std::string_view owner,
                        std::string_view noun)
{
    KeyedTensors found = within(tensors, name);
    if (found.empty())
        throw Error(fmt::format("{} has no {} '{}'; it has {}", owner, noun, name, listNames(tensors)));
    return found;
}

KeyedTensors inside(std::string_view name, KeyedTensors tensors)
{
    for (KeyedTensor &one : tensors)
        one.name = std::string(name) + (name.empty() || one.name.empty() ? "" : "/") + one.name;
    return tensors;
}

bool sortIfNumbered(KeyedTensors &tensors)
{
    const bool isNumbered = std::ranges::all_of(
        tensors, [](const KeyedTensor &one) { return parseInteger(one.name).has_value(); });
    if (isNumbered)
        std::ranges::sort(tensors, naturalLess, &KeyedTensor::name);
    return isNumbered;
}

std::string listNames(const KeyedTensors &tensors)
{
    std::vector<std::string> names;
    for (const KeyedTensor &one : tensors)
        names.push_back(one.name.empty() ? "one without a name" : "'" + one.name + "'");
    return names.empty() ? "none" : listSome(names, 6);
}

compute::NamedArray arrayOf(const KeyedTensor &tensor, const Context &context)
{
    compute::NamedArray array{tensor.name, tensor.tensor->dtype(), tensor.tensor->shape()};
    array.bytes.resize(tensor.tensor->bytes());
    tensor.tensor->read(0, tensor.tensor->count(), array.bytes.data(), context);
    return array;
}

KeyedTensor tensorOf(const compute::NamedArray &array)
{
    return {array.name, tensorInMemory(array.dtype, array.shape, array.bytes.data())};
}

} // namespace tensorgraft
