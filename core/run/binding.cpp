#include "core/run/binding.h"

#include "core/base/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace tensorgraft {
namespace {

using compute::Argument;

bool fits(const KeyedTensors &tensors, Argument::Form form)
{
    return form == Argument::Form::Tensor ? tensors.size() == 1 : form != Argument::Form::Other;
}

std::string signatureOf(const std::vector<Argument> &arguments)
{
    std::vector<std::string> parts;
    parts.reserve(arguments.size());
    for (const Argument &argument : arguments)
        parts.push_back(
            fmt::format("{}: {}{}", argument.name, argument.type, argument.isRequired ? "" : " = …"));
    return "(" + joinText(parts, ", ") + ")";
}

/// A tuple needs its order, and a dict needs a name for a bare tensor.
void arrange(KeyedTensors &tensors, Argument::Form form)
{
    sortIfNumbered(tensors);
    for (KeyedTensor &one : tensors) {
        if (one.name.empty() && form == Argument::Form::Named)
            one.name = inputKey;
    }
}

} // namespace

ArgumentBinding bindInputs(const Samples &samples, const std::vector<Argument> &arguments,
                           std::string_view model)
{
    ArgumentBinding binding{std::vector<KeyedTensors>(arguments.size()), samples.inputs};
    const auto takesAll = std::ranges::find(arguments, true, &Argument::isRequired);
    const std::size_t first = takesAll == arguments.end() ? 0 : takesAll - arguments.begin();
    // The numbers are then positions in that one argument.
    const bool isOneSequence = arguments.size() == 1 && arguments[0].form == Argument::Form::Sequence;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
        for (const std::string &name : {arguments[i].name, std::to_string(i)}) {
            if (!binding.arguments[i].empty() || (isOneSequence && name == "0"))
                continue;
            binding.arguments[i] = within(binding.unused, name);
            std::erase_if(binding.unused, [&](const KeyedTensor &one) { return isWithin(one.name, name); });
        }
    }
    if (!arguments.empty() && binding.arguments[first].empty()) {
        const auto main = std::ranges::find(binding.unused, inputKey, &KeyedTensor::name);
        if (main != binding.unused.end() && arguments[first].form != Argument::Form::Named) {
            binding.arguments[first] = {*main};
            binding.unused.erase(main);
        } else if (binding.unused.size() == samples.inputs.size()) {
            binding.arguments[first] = std::exchange(binding.unused, {});
        }
    }

    for (std::size_t i = 0; i < arguments.size(); ++i) {
        KeyedTensors &tensors = binding.arguments[i];
        if (tensors.empty() ? arguments[i].isRequired : !fits(tensors, arguments[i].form)) {
            throw Error(fmt::format(
                "{} takes {}, and {} has {}; {}", model, signatureOf(arguments), samples.origin,
                listNames(samples.inputs),
                arguments[i].form == Argument::Form::Other
                    ? fmt::format("only tensors can be given, so '{}' needs a default", arguments[i].name)
                    : fmt::format("name the input for '{0}' so, or choose it as {0}=KEY",
                                  arguments[i].name)));
        }
        arrange(tensors, arguments[i].form);
    }
    return binding;
}

Samples takenBy(const Samples &samples, const std::vector<Argument> &arguments, std::string_view model)
{
    Samples taken = samples;
    for (const KeyedTensor &unused : bindInputs(samples, arguments, model).unused) {
        const auto index =
            std::ranges::find(taken.inputs, unused.name, &KeyedTensor::name) - taken.inputs.begin();
        taken.inputs.erase(taken.inputs.begin() + index);
        if (taken.file)
            taken.usedKeys.erase(taken.usedKeys.begin() + index);
    }
    return taken;
}

} // namespace tensorgraft
