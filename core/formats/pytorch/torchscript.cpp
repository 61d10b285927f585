// A TorchScript archive's data.pkl is a tree of objects whose attribute paths are the state_dict names.
// Freezing moves the weights, without names, to constants.pkl. Torch 1.0 and 1.1 wrote model.json instead.

#include "core/base/json.h"
#include "core/base/text.h"
#include "core/formats/pytorch/script_state.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft::pytorch {
namespace {

constexpr std::int64_t maxModelJsonBytes = 64 << 20;

/// A map from dotted paths to the tensors of a tree.
std::vector<Child> tensorsOf(const Contents &contents)
{
    const Checkpoint checkpoint(contents);
    std::vector<Child> tensors;
    for (const Item &item : checkpoint.items()) {
        if (!item.isTensor())
            continue;
        std::string name = item.key;
        std::ranges::replace(name, '/', '.');
        tensors.push_back({{std::move(name)}, item.node});
    }
    return tensors;
}

/// Removes the attributes that are only other names for its state, as an LSTM's `_flat_weights` are.
void keepToStateDict(std::vector<Child> &tensors, const std::unordered_set<std::string> &keys,
                     Contents &contents)
{
    const auto isState = [&](const Child &child) { return keys.contains(child.name.text); };
    std::unordered_set<const Tensor *> state;
    for (const Child &child : tensors) {
        if (isState(child))
            state.insert(child.node->tensor.get());
    }
    std::erase_if(tensors, [&](const Child &child) {
        return !isState(child) && state.contains(child.node->tensor.get());
    });
    std::vector<std::string> others;
    for (const Child &child : tensors) {
        if (!isState(child))
            others.push_back(child.name.text);
    }
    if (!others.empty())
        contents.warn("it holds a module with tensors that its state_dict() leaves out: " + listSome(others));
}

/// Protobuf's JSON spells 64-bit numbers as text, and omits zeros and empty lists.
std::int64_t integerOf(const Value *value)
{
    if (!value || !value->isText())
        return value ? value->asInteger() : 0;
    return parseInteger(value->asText()).value_or(-1);
}

const Value::List &listOf(const Value &message, std::string_view field)
{
    static const Value::List empty;
    return message.find(field) ? message.at(field).asList() : empty;
}

std::vector<std::int64_t> integersOf(const Value &message, std::string_view field)
{
    std::vector<std::int64_t> integers;
    for (const Value &item : listOf(message, field))
        integers.push_back(integerOf(&item));
    return integers;
}

TensorPtr jsonTensor(const Archive &archive, const Value &tensor)
{
    const std::string type = lowerCase(tensor.at("dataType").asText());
    const std::optional<DType> dtype = findDType(type);
    if (!dtype)
        throw Error(fmt::format("the data type '{}' is unknown", type));
    const Storage storage{&storageTypeFor(*dtype), archive.open(tensor.at("data").at("key").asText()),
                          archive.byteOrder()};
    return viewOf(storage, *dtype, integerOf(tensor.find("offset")), integersOf(tensor, "dims"),
                  integersOf(tensor, "strides"));
}

void addJsonModule(const Value &module, const std::string &prefix, const Tensors &tensors,
                   std::vector<Child> &children)
{
    const auto add = [&](const Value &field, std::int64_t index) {
        if (index < 0 || index >= std::ssize(tensors))
            throw Error(fmt::format("model.json has no tensor {}", index));
        children.push_back({{prefix + field.at("name").asText()}, tensorNode(tensors[index])});
    };
    if (prefix.size() > 4096)
        throw Error("model.json has a name of more than 4096 bytes");
    for (const Value &parameter : listOf(module, "parameters"))
        add(parameter, integerOf(parameter.find("tensorId")));
    for (const Value &submodule : listOf(module, "submodules"))
        addJsonModule(submodule, prefix + submodule.at("name").asText() + '.', tensors, children);
}

Contents readModelJson(const Archive &archive)
{
    const ByteSourcePtr json = archive.openStructure("model.json");
    if (json->size() > maxModelJsonBytes)
        throw Error("its model.json is over the limit of 64 MiB");
    const Value model = parseJson(json->readText(0, json->size()));
    Tensors tensors;
    for (const Value &tensor : listOf(model, "tensors"))
        tensors.push_back(jsonTensor(archive, tensor));
    std::vector<Child> children;
    addJsonModule(model.at("mainModule"), "", tensors, children);

    std::unordered_map<const Tensor *, bool> isNamed;
    for (const Child &child : children)
        isNamed[child.node->tensor.get()] = true;
    std::vector<Child> constants;
    for (std::int64_t i = 0; i < std::ssize(tensors); ++i) {
        if (!isNamed[tensors[i].get()])
            constants.push_back({Name::integer(i), tensorNode(tensors[i])});
    }
    if (!constants.empty())
        children.push_back({{"constants"}, mapNode(std::move(constants))});
    Contents contents{.tree = mapNode(std::move(children)), .format = "torchscript"};
    Archive::addIfDamaged(contents, "model.json", *json);
    return contents;
}

} // namespace

Contents readTorchScript(const Archive &archive)
{
    if (!archive.has("data.pkl"))
        return readModelJson(archive);
    Contents contents = archive.read();
    std::vector<Child> children = tensorsOf(contents);
    keepToStateDict(children, stateDictKeys(archive, *contents.tree), contents);
    const Contents unnamed = archive.read("constants");
    std::ranges::copy(unnamed.findings, std::back_inserter(contents.findings));
    if (std::vector<Child> constants = tensorsOf(unnamed); !constants.empty())
        children.push_back({{"constants"}, mapNode(std::move(constants))});
    contents.tree = mapNode(std::move(children));
    contents.format = "torchscript";
    return contents;
}

} // namespace tensorgraft::pytorch
