#include "core/compute/torch/values.h"

#include "core/compute/torch/bridge.h"

#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/view_as_real.h>

namespace tensorgraft::compute {
namespace {

using Kind = c10::TypeKind;

c10::TypePtr withoutOptional(const c10::TypePtr &type)
{
    return type->kind() == Kind::OptionalType ? type->containedType(0) : type;
}

bool isTensor(const c10::TypePtr &type)
{
    return withoutOptional(type)->kind() == Kind::TensorType;
}

bool isDictOfTensors(const c10::TypePtr &type)
{
    return type->kind() == Kind::DictType && type->containedType(0)->kind() == Kind::StringType &&
           isTensor(type->containedType(1));
}

Argument::Form formOf(const c10::TypePtr &type)
{
    const bool isList = type->kind() == Kind::ListType;
    if (isTensor(type))
        return Argument::Form::Tensor;
    if ((isList || type->kind() == Kind::TupleType) && std::ranges::all_of(type->containedTypes(), isTensor))
        return Argument::Form::Sequence;
    return isDictOfTensors(isList ? type->containedType(0) : type) ? Argument::Form::Named
                                                                   : Argument::Form::Other;
}

c10::IValue dictOf(const c10::TypePtr &type, const Outputs &tensors, std::optional<std::int64_t> sample = {})
{
    c10::impl::GenericDict dict(type->containedType(0), type->containedType(1));
    for (const auto &[name, tensor] : tensors)
        dict.insert(name, sample && tensor.dim() > 0 ? tensor[*sample] : tensor);
    return dict;
}

void addInput(Inputs &inputs, const c10::TypePtr &type, const Outputs &tensors, std::int64_t samples)
{
    std::vector<c10::IValue> items;
    for (const auto &named : tensors)
        items.emplace_back(named.second);
    if (type->kind() == Kind::TensorType) {
        inputs.values.push_back(items.front());
    } else if (type->kind() == Kind::TupleType) {
        inputs.values.emplace_back(c10::ivalue::Tuple::create(items));
    } else if (type->kind() == Kind::DictType) {
        inputs.values.push_back(dictOf(type, tensors));
    } else {
        const c10::TypePtr item = type->containedType(0);
        if (!isTensor(item) || (tensors.size() == 1 && tensors[0].second.dim() > 0)) {
            inputs.isListOfSamples = true;
            items.clear();
            for (std::int64_t i = 0; i < samples; ++i)
                items.push_back(isTensor(item) ? c10::IValue(tensors[0].second[i])
                                               : dictOf(item, tensors, i));
        }
        c10::impl::GenericList list(item);
        for (const c10::IValue &value : items)
            list.push_back(value);
        inputs.values.emplace_back(list);
    }
}

at::Tensor plain(at::Tensor tensor)
{
    if (tensor.is_quantized())
        tensor = tensor.dequantize();
    if (tensor.layout() != at::kStrided)
        tensor = tensor.to_dense();
    return tensor.is_complex() ? at::view_as_real(tensor.resolve_conj()) : tensor;
}

struct Flattener {
    std::int64_t samples;
    bool tookListOfSamples;
    Outputs outputs;

    /// A list of layers can be as long as the batch, but each of its tensors then starts with the batch.
    bool isListOfSamples(const c10::IValue &value) const
    {
        if (!value.isTensorList() || std::ssize(value.toListRef()) != samples)
            return false;
        const at::IntArrayRef shape = value.toListRef().front().toTensor().sizes();
        return (tookListOfSamples || shape.empty() || shape[0] != samples) &&
               std::ranges::all_of(value.toListRef(),
                                   [&](const c10::IValue &item) { return item.toTensor().sizes() == shape; });
    }

    void add(const std::string &name, const c10::IValue &value)
    {
        const std::string prefix = name.empty() ? "" : name + '/';
        if (value.isTensor()) {
            outputs.emplace_back(name, plain(value.toTensor()));
        } else if (isListOfSamples(value)) {
            outputs.emplace_back(name, plain(at::stack(value.toTensorVector())));
        } else if (value.isList()) {
            for (std::size_t i = 0; i < value.toListRef().size(); ++i)
                add(prefix + std::to_string(i), value.toListRef()[i]);
        } else if (value.isTuple()) {
            const auto names = value.type()->expectRef<c10::TupleType>().names();
            for (std::size_t i = 0; i < value.toTupleRef().size(); ++i)
                add(prefix + (names ? std::string(names->at(i)) : std::to_string(i)),
                    value.toTupleRef().elements()[i]);
        } else if (value.isGenericDict()) {
            for (const auto &entry : value.toGenericDict())
                add(prefix + c10::str(entry.key()), entry.value());
        } else if (value.isScalar()) {
            outputs.emplace_back(name, plain(at::scalar_tensor(value.toScalar(), value.toScalar().type())));
        } else if (!value.isNone()) {
            throw Error("it returns a " + value.type()->annotation_str() +
                        ", and only tensors and numbers, in tuples, lists and dicts, can be compared");
        }
    }
};

} // namespace

std::vector<Argument> argumentsOf(const c10::FunctionSchema &forward)
{
    std::vector<Argument> arguments;
    for (const c10::Argument &argument : c10::ArrayRef(forward.arguments()).slice(1)) {
        const c10::TypePtr &type = argument.type();
        arguments.push_back({argument.name(), type->annotation_str(), formOf(withoutOptional(type)),
                             !argument.default_value() && type->kind() != Kind::OptionalType});
    }
    return arguments;
}

Inputs inputsFor(const c10::FunctionSchema &forward, const Call &call, at::Device device)
{
    Inputs inputs;
    for (std::size_t i = 0; i < call.arguments.size(); ++i) {
        const c10::Argument &argument = forward.arguments().at(i + 1);
        Outputs tensors;
        for (const NamedArray &array : call.arguments[i]) {
            const at::Tensor tensor = wrapped(array.dtype, array.shape, array.bytes.data());
            tensors.emplace_back(array.name, tensor.to(device, tensor.scalar_type(), false, true));
        }
        if (tensors.empty())
            inputs.values.push_back(argument.default_value().value_or(c10::IValue()));
        else
            addInput(inputs, withoutOptional(argument.type()), tensors, call.samples);
    }
    return inputs;
}

Outputs outputsOf(const c10::IValue &result, std::int64_t samples, bool tookListOfSamples)
{
    Flattener flattener{samples, tookListOfSamples};
    flattener.add({}, result);
    return std::move(flattener.outputs);
}

} // namespace tensorgraft::compute
