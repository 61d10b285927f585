#include "core/prove/trace/models.h"

#include "core/checkpoint/buffers.h"
#include "core/compute/compute.h"
#include "core/prove/trace/exposed_outputs.h"
#include "core/prove/trace/made_inputs.h"
#include "core/prove/trace/unrolling.h"
#include "core/run/export/open_model.h"
#include "core/run/program/functional.h"
#include "core/run/program/stored_tensor.h"
#include "core/tensor/cast.h"
#include "core/tensor/stored.h"

#include <cmath>
#include <random>

namespace tensorgraft::proving {
namespace {

using Stored = compute::Graph::Stored;

Program prepared(Program program)
{
    widenToFloat32(program.graph);
    if (!program.isRecorded()) {
        unrollRecurrences(program.graph);
        exposeOutputs(program.graph);
    }
    return program;
}

std::unordered_map<const Tensor *, std::string> firstKeysOf(const Rooted &weights)
{
    std::unordered_map<const Tensor *, std::string> keys;
    for (const Item *item : weights.items()) {
        if (item->isTensor())
            keys.try_emplace(item->tensor().get(), weights.keyOf(*item));
    }
    return keys;
}

std::vector<std::string> weightKeysOf(const Side &side)
{
    std::vector<std::string> keys;
    for (const Stored &stored : side.program.graph.stored) {
        const std::string key =
            side.view.stored().findTensor(stored.key) ? side.view.plainKeys({stored.key})[0] : stored.key;
        const TensorPtr tensor =
            stored.kind == Stored::Kind::Constant ? nullptr : side.weights().findTensor(key);
        const bool isOwn = tensor && (tensor->hasData() || side.program.constants.contains(key)) &&
                           (!(isFloating(tensor->dtype()) || isComplex(tensor->dtype())) ||
                            (stored.kind == Stored::Kind::Buffer && isDerivedBuffer(key, *tensor)));
        keys.push_back(!tensor || tensor->count() == 0 || isOwn ? std::string() : side.firstTiedTo(key));
    }
    return keys;
}

std::optional<float> onlyNumberIn(const Tensor &tensor, const Context &context)
{
    constexpr std::int64_t sample = 64;
    const float first = readFloats(tensor, 0, 1, context)[0];
    for (std::int64_t at = 0, size = sample; at < tensor.count(); at += size, size = blockBytes) {
        if (std::ranges::any_of(readFloats(tensor, at, std::min(size, tensor.count() - at), context),
                                [&](float x) { return x != first; }))
            return std::nullopt;
    }
    return first;
}

} // namespace

Side::Side(const Program &given, const PlainView &plain, bool isTeacher)
    : program(prepared(given)), view(plain), firstKeys(firstKeysOf(weights())),
      flow(program.graph, weightKeysOf(*this)), layers(flow, weights(), isTeacher)
{
    constexpr std::int64_t mostNumbers = 32;
    for (std::size_t i = 0; i < flow.weightKeys.size(); ++i) {
        if (!flow.weightKeys[i].empty() && !flow.users[flow.graph.stored[i].value].empty())
            uses[flow.weightKeys[i]].push_back(i);
        const Stored &stored = flow.graph.stored[i];
        const compute::GraphValue &value = flow.graph.values[stored.value];
        if (flow.weightKeys[i].empty() && !flow.users[stored.value].empty() && isFloating(value.dtype) &&
            elementCount(value.shape) <= mostNumbers && !program.isRecorded())
            flow.numbers[stored.value] =
                readDoubles(*storedTensor(program, stored), 0, elementCount(value.shape));
    }
}

const std::string &Side::firstTiedTo(const std::string &key) const
{
    return firstKeys.at(weights().findTensor(key).get());
}

Models::Models(const Program &original, const Program &converted, int gpu, Context outer)
    : views(original.weights, converted.weights, PlainPair::Purpose::Linking),
      teacher(original, views.source, true), student(converted, views.target, false),
      interpreter(compute::makeInterpreter(gpu)), context(std::move(outer))
{
}

std::int64_t Models::inputCount() const
{
    constexpr std::int64_t mostMade = 24;
    return teacher.program.isRecorded() ? std::ssize(teacher.program.runs) : mostMade;
}

KeyedTensors Models::inputs(std::int64_t number) const
{
    const Program &program = teacher.program;
    if (number == 0 && !teachersInputs.empty())
        return teachersInputs;
    // What the user gave, or the model was exported with, is among those that prove.
    if (number == 1 && !program.isRecorded() && !program.examples.empty() &&
        program.examples[0].tensor->count() > 0 && isReal(program.examples[0].tensor->dtype()) &&
        !onlyNumberIn(*program.examples[0].tensor, context))
        return program.examples;
    if (!program.isRecorded())
        return madeInputs(program.examples, teacher.flow,
                          2 * (static_cast<std::uint64_t>(seed) * inputCount() + number + 1));
    KeyedTensors recorded;
    for (const auto &[name, value] : program.graph.inputs)
        recorded.push_back({name, program.runs[number].values[value]});
    return recorded;
}

Outputs Models::runTeacher(std::int64_t number, const Replacements &weights, const Watcher &watcher) const
{
    const Dataflow &flow = teacher.flow;
    if (teacher.program.isRecorded())
        return replay(flow, teacher.program.runs[number], watcher, context);
    Change given;
    const KeyedTensors values = inputs(number);
    for (std::size_t i = 0; i < values.size(); ++i)
        given.tensors[flow.graph.inputs[i].value] = values[i].tensor;
    for (std::size_t i = 0; i < flow.graph.stored.size(); ++i) {
        const Stored &stored = flow.graph.stored[i];
        const auto replaced = weights.find(flow.weightKeys[i]);
        if (!flow.users[stored.value].empty())
            given.tensors[stored.value] =
                replaced == weights.end() ? storedTensor(teacher.program, stored) : replaced->second;
    }
    return runOnce(flow, std::move(given), *interpreter, watcher, context);
}

Change Models::studentsFixtures(std::int64_t number) const
{
    const Dataflow &flow = student.flow;
    const KeyedTensors values = number == 0 && !studentsInputs.empty()
                                    ? studentsInputs
                                    : inputsOfStudent(teacher.program, student.program, inputs(number));
    Change given;
    for (std::size_t i = 0; i < values.size(); ++i)
        given.tensors[flow.graph.inputs[i].value] = values[i].tensor;
    for (std::size_t i = 0; i < flow.graph.stored.size(); ++i) {
        const Stored &stored = flow.graph.stored[i];
        if (flow.weightKeys[i].empty() && !flow.users[stored.value].empty())
            given.tensors[stored.value] = studentsBuffers.contains(stored.key)
                                              ? studentsBuffers.at(stored.key)
                                              : storedTensor(student.program, stored);
    }
    return given;
}

Replacements variedConstants(const Side &teacher, const Context &context)
{
    constexpr std::int64_t largest = 1 << 24;
    Replacements varied;
    std::mt19937 generator(1);
    for (const auto &[key, uses] : teacher.uses) {
        const TensorPtr tensor = teacher.weights().findTensor(key);
        const Item *item = teacher.view.stored().find(key);
        if (teacher.program.isRecorded() || !item || teacher.view.index().holderOf(item) ||
            !isFloating(tensor->dtype()) || tensor->count() > largest)
            continue;
        const std::optional<float> number = onlyNumberIn(*tensor, context);
        if (!number || !std::isfinite(*number) || (tensor->count() == 1 && *number != 0 && *number != 1))
            continue;
        const std::int64_t longest = tensor->rank() == 0 ? 1 : std::ranges::max(tensor->shape());
        const double spread = longest < tensor->count()
                                  ? std::sqrt(static_cast<double>(longest) / tensor->count()) / 2
                                  : std::max(0.25, std::abs(*number) / 4.0);
        std::uniform_real_distribution<double> around(*number - spread, *number + spread);
        std::vector<float> values(tensor->count());
        std::ranges::generate(values, [&] { return static_cast<float>(around(generator)); });
        varied[key] = tensorInMemory(DType::Float32, tensor->shape(), values.data());
    }
    return varied;
}

} // namespace tensorgraft::proving
