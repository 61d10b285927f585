#include "core/run/samples.h"

#include "core/base/text.h"
#include "core/formats/format.h"
#include "core/ops/generated.h"
#include "core/ops/random.h"
#include "core/stats/chunk_reader.h"
#include "core/tensor/cast.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <cmath>
#include <numbers>

namespace tensorgraft {
namespace {

/// "NAME=REST", or else no name and the whole.
std::pair<std::string, std::string> splitName(const std::string &text)
{
    const std::size_t equals = text.find('=');
    return equals == std::string::npos ? std::pair(std::string(), text)
                                       : std::pair(text.substr(0, equals), text.substr(equals + 1));
}

TensorPtr integersBelow(std::int64_t limit, const TensorPtr &normal)
{
    const auto make = [=](std::int64_t first, std::int64_t count, std::byte *out, const Context &context) {
        std::ranges::transform(readDoubles(*normal, first, count, context),
                               reinterpret_cast<std::int64_t *>(out), [&](double value) {
                                   const double uniform = std::erfc(-value / std::numbers::sqrt2) / 2;
                                   return std::min(static_cast<std::int64_t>(uniform * limit), limit - 1);
                               });
    };
    return generatedTensor(DType::Int64, normal->shape(), {}, make);
}

TensorPtr randomTensor(const std::string &text, const std::string &name, std::int64_t seed)
{
    const auto positive = [&](const std::string &part) {
        const std::optional<std::int64_t> number = parseInteger(trimmed(part));
        if (!number || *number <= 0 || *number > std::int64_t{1} << 40) {
            throw Error(
                fmt::format("'{}' is not a shape such as 8,3,224,224, or 8,16:1000 for integers below "
                            "1000",
                            text));
        }
        return *number;
    };
    const std::size_t colon = text.find(':');
    Shape shape;
    for (const std::string &size : splitText(text.substr(0, colon), ','))
        shape.push_back(positive(size));
    const bool isNormal = colon == std::string::npos;
    const TensorPtr normal =
        drawnLike({.inputs = {constantTensor(isNormal ? DType::Float32 : DType::Float64, shape, 0)},
                   .key = name,
                   .seed = seed},
                  {});
    return isNormal ? normal : integersBelow(positive(text.substr(colon + 1)), normal);
}

KeyedTensors stackedSamples(const Checkpoint &file)
{
    const std::size_t count = file.tree()->children.size();
    KeyedTensors stacked;
    std::map<std::string, Tensors> parts;
    for (const auto &[key, tensor] : tensorsIn(file)) {
        const std::string name = key.substr(key.find('/') + 1);
        Shape shape = tensor->shape();
        shape.insert(shape.begin(), 1);
        if (!parts.contains(name))
            stacked.push_back({name});
        parts[name].push_back(reshaped(tensor, shape));
    }
    for (auto &[name, tensor] : stacked) {
        const Tensors &all = parts[name];
        const auto isLikeFirst = [&](const TensorPtr &part) { return describe(*part) == describe(*all[0]); };
        if (all.size() != count || !std::ranges::all_of(all, isLikeFirst))
            throw FileError(file.path(),
                            fmt::format("its samples do not all have a '{}' of one shape and dtype", name));
        tensor = concatenated(all, 0);
    }
    return stacked;
}

} // namespace

TensorPtr rowsOf(const TensorPtr &tensor, std::span<const std::int64_t> indices)
{
    if (tensor->rank() == 0)
        return tensor;
    const auto isGap = [](std::int64_t a, std::int64_t b) { return b != a + 1; };
    if (std::ranges::adjacent_find(indices, isGap) == indices.end())
        return sliced(tensor, 0, indices.front(), std::ssize(indices));
    return selected(tensor, 0, {indices.begin(), indices.end()});
}

Samples Samples::subset(std::span<const std::int64_t> indices) const
{
    Samples part{inputs, std::ssize(indices), origin};
    for (KeyedTensor &input : part.inputs)
        input.tensor = rowsOf(input.tensor, indices);
    return part;
}

Samples samplesOf(KeyedTensors inputs, std::string origin)
{
    Samples samples{std::move(inputs), 0, std::move(origin)};
    const KeyedTensor *first = nullptr;
    for (const KeyedTensor &input : samples.inputs) {
        const Tensor &tensor = *input.tensor;
        const std::string subject = input.name.empty() ? "the input" : "'" + input.name + "'";
        if (!holdsNumbers(tensor))
            throw FileError(samples.origin, subject + " holds no numbers that a model could take");
        if (std::ranges::count(samples.inputs, input.name, &KeyedTensor::name) > 1)
            throw FileError(samples.origin, subject + " is given twice");
        if (tensor.rank() == 0)
            continue;
        if (!first)
            first = &input;
        samples.count = first->tensor->shape()[0];
        if (tensor.shape()[0] != samples.count) {
            throw FileError(samples.origin,
                            fmt::format("the first axis counts the samples, but {} is {} and '{}' is {}",
                                        subject, formatShape(tensor.shape()), first->name,
                                        formatShape(first->tensor->shape())));
        }
    }
    if (samples.count == 0)
        throw FileError(samples.origin, "there are no samples: an input needs a first axis that counts them");
    return samples;
}

Samples oneCallWith(KeyedTensors inputs, std::string origin)
{
    const auto first =
        std::ranges::find_if(inputs, [](const KeyedTensor &one) { return one.tensor->rank() > 0; });
    const std::int64_t count =
        first == inputs.end() ? 1 : std::max<std::int64_t>(first->tensor->shape()[0], 1);
    return {.inputs = std::move(inputs), .count = count, .origin = std::move(origin), .isOneCall = true};
}

bool countSamples(const KeyedTensors &tensors, std::int64_t samples)
{
    return std::ranges::all_of(tensors, [&](const KeyedTensor &one) {
        return one.tensor->rank() > 0 && one.tensor->shape()[0] == samples;
    });
}

KeyedTensors joinedBatches(const std::vector<KeyedTensors> &batches)
{
    KeyedTensors joined = batches.front();
    for (std::size_t i = 0; i < joined.size() && batches.size() > 1; ++i) {
        Tensors parts;
        parts.reserve(batches.size());
        for (const KeyedTensors &batch : batches)
            parts.push_back(batch[i].tensor);
        joined[i].tensor = concatenated(std::move(parts), 0);
    }
    return joined;
}

KeyedTensors batchIn(const Checkpoint &file)
{
    const Node &top = *file.tree();
    const auto isDict = [](const Child &child) { return child.node->kind == Node::Kind::Map; };
    return top.kind == Node::Kind::List && std::ranges::all_of(top.children, isDict) ? stackedSamples(file)
                                                                                     : tensorsIn(file);
}

Samples readSamples(const std::string &path, const std::vector<std::string> &choices, const Context &context,
                    const std::string &except)
{
    const CheckpointPtr file = openCheckpoint(path, context);
    const KeyedTensors stored = batchIn(*file);
    KeyedTensors inputs;
    std::vector<std::string> usedKeys;
    const auto take = [&](const std::string &name, const std::string &key) {
        const KeyedTensors chosen = chosenFrom(stored, key, path, "tensor");
        std::ranges::copy(inside(name, chosen), std::back_inserter(inputs));
        std::ranges::transform(inside(key, chosen), std::back_inserter(usedKeys), &KeyedTensor::name);
    };
    for (const std::string &choice : choices) {
        const auto [name, key] = splitName(choice);
        const bool isOneTensor = std::ranges::count(stored, key, &KeyedTensor::name) > 0;
        take(name.empty() && isOneTensor ? key.substr(key.rfind('/') + 1) : name, key);
    }
    const KeyedTensors labelled = within(stored, inputKey);
    const TensorPtr main = labelled.size() == 1 && labelled[0].name.empty() ? labelled[0].tensor : nullptr;
    const auto goesWithMain = [&](const Tensor &tensor) {
        return &tensor == main.get() || (holdsNumbers(tensor) && tensor.rank() > 0 && main->rank() > 0 &&
                                         tensor.shape()[0] == main->shape()[0]);
    };
    if (choices.empty() && !labelled.empty() && !main) {
        take({}, std::string(inputKey));
    } else if (choices.empty()) {
        for (const auto &[key, tensor] : stored) {
            if (!isWithin(key, targetKey) && (except.empty() || !isWithin(key, except)) &&
                (!main || goesWithMain(*tensor))) {
                inputs.push_back({stored.size() == 1 && key == "tensor" ? "" : key, tensor});
                usedKeys.push_back(key);
            }
        }
    }
    Samples samples = samplesOf(std::move(inputs), path);
    samples.file = file;
    samples.stored = stored;
    samples.usedKeys = std::move(usedKeys);
    return samples;
}

Samples randomSamples(const std::vector<std::string> &shapes, std::int64_t seed)
{
    KeyedTensors inputs;
    for (const std::string &text : shapes) {
        auto [name, shape] = splitName(text);
        if (name.empty() && shapes.size() > 1)
            name = std::to_string(inputs.size());
        inputs.push_back({name, randomTensor(shape, name, seed)});
    }
    return samplesOf(std::move(inputs), "the random input");
}

} // namespace tensorgraft
