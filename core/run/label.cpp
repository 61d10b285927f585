#include "core/run/label.h"

#include "core/run/binding.h"
#include "core/stats/statistics.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

/// One input loses its name, unless the teacher may need that to place it.
KeyedTensors inputsToStore(KeyedTensors inputs, const std::vector<compute::Argument> &arguments)
{
    if (std::ranges::count(inputs, inputKey, &KeyedTensor::name) > 0)
        return inputs;
    const bool needsName = arguments.size() > 1 ||
                           (arguments.size() == 1 && arguments[0].form == compute::Argument::Form::Named);
    if (inputs.size() == 1 && !needsName)
        inputs[0].name.clear();
    return inside(inputKey, inputs);
}

CheckpointPtr batchOf(KeyedTensors tensors, const Samples &samples)
{
    if (!samples.file)
        return std::make_shared<Checkpoint>(contentsOf(tensors));
    const auto isReplaced = [&](const std::string &key) {
        return isWithin(key, targetKey) || isWithin(key, inputKey) ||
               std::ranges::count(samples.usedKeys, key) > 0;
    };
    std::ranges::copy_if(samples.stored, std::back_inserter(tensors),
                         [&](const KeyedTensor &one) { return !isReplaced(one.name); });
    std::vector<Child> children = contentsOf(tensors).tree->children;
    for (const Item &item : samples.file->items()) {
        if (!item.isTensor() && !isReplaced(item.key))
            children.push_back({{item.key}, item.node});
    }
    return std::make_shared<Checkpoint>(Contents{.tree = mapNode(std::move(children)),
                                                 .nests = false,
                                                 .metadata = samples.file->contents().metadata},
                                        samples.file->path(), samples.file->folder());
}

} // namespace

CheckpointPtr label(Participants &models, const Trial &trial, const Context &context)
{
    const auto arguments = models.teacher ? models.teacher->arguments() : std::vector<compute::Argument>();
    const Samples samples =
        models.teacher ? takenBy(trial.samples, arguments, models.teacher->name()) : trial.samples;
    KeyedTensors tensors = inputsToStore(samples.inputs, arguments);
    const KeyedTensors targets = inside(targetKey, models.teacherOutputs(trial, context));
    if (trial.teacher && targets.empty())
        throw FileError(trial.teacher->script, "the teacher returns nothing");
    for (const KeyedTensor &target : targets) {
        const Statistics values = statisticsOf(*target.tensor, {context.stop});
        // An infinity may be meant, as in a masked logit.
        if (values.nans > 0)
            context.problem("values", target.name + " holds NaN");
        else if (values.infinities > 0)
            context.warn("outputs", target.name + " holds infinities");
        tensors.push_back(target);
    }

    const bool passesThrough =
        !trial.teacher && samples.file && samples.usedKeys != std::vector<std::string>{"tensor"};
    return passesThrough ? samples.file : batchOf(tensors, samples);
}

} // namespace tensorgraft
