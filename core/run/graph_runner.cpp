#include "core/run/graph_runner.h"

#include "core/base/text.h"
#include "core/compute/compute.h"
#include "core/plan/diagnostics.h"
#include "core/run/export/open_model.h"
#include "core/run/program/functional.h"
#include "core/run/program/state.h"
#include "core/run/program/stored_tensor.h"
#include "core/tensor/cast.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

namespace tensorgraft {
namespace {

using compute::DatumPtr;
using compute::Graph;
using compute::ValueId;

Graph withChosenOutputs(Graph graph, const std::string &chosen, const std::string &model)
{
    if (chosen.empty())
        return graph;
    KeyedTensors names;
    names.reserve(graph.outputs.size());
    for (const Graph::Port &output : graph.outputs)
        names.push_back({output.name});
    chosenFrom(names, chosen, model, "output");
    std::erase_if(graph.outputs, [&](const Graph::Port &output) { return !isWithin(output.name, chosen); });
    removeDeadNodes(graph);
    return graph;
}

bool drawsRandomNumbers(const compute::GraphNode &node)
{
    constexpr std::string_view starts[] = {"rand",        "bernoulli",   "normal", "uniform",
                                           "multinomial", "exponential", "poisson"};
    return std::ranges::any_of(
        starts, [&](std::string_view start) { return compute::baseNameOf(node.op).starts_with(start); });
}

std::vector<std::int64_t> positions(std::int64_t first, std::int64_t count)
{
    std::vector<std::int64_t> indices(count);
    std::iota(indices.begin(), indices.end(), first);
    return indices;
}

} // namespace

GraphRunner::GraphRunner(const std::string &role, ModelSpec spec, const Context &context)
    : Runner(role, std::move(spec)), m_graph(withChosenOutputs(m_spec.program->graph, m_spec.output, name())),
      m_schedule(m_graph)
{
    loadWeights(context);
    load(context);
}

void GraphRunner::loadWeights(const Context &context)
{
    const Program &program = *m_spec.program;
    const ModelState state = stateOf(program);
    m_slots = state.slotList;
    m_weights = weightsFor(m_spec, state, name(), context);
    if (hasFatal(diagnostics()))
        return;

    std::unordered_map<std::string_view, std::size_t> slotOf;
    for (std::size_t i = 0; i < m_slots.size(); ++i) {
        slotOf[m_slots[i].name] = i;
        const TensorPtr &given = m_weights.tensors[m_slots[i].owner];
        m_state.push_back(given ? given : state.tensors[m_slots[i].owner]);
    }
    std::vector<std::string> lacking;
    for (const Graph::Stored &stored : m_graph.stored) {
        if (!m_schedule.isRead(stored.value))
            continue;
        const auto slot =
            stored.kind == Graph::Stored::Kind::Constant ? slotOf.end() : slotOf.find(stored.key);
        const TensorPtr tensor = slot == slotOf.end() ? storedTensor(program, stored) : m_state[slot->second];
        m_stored[stored.value] = cast(tensor, m_graph.values[stored.value].dtype);
        if (!tensor->hasData())
            lacking.push_back(stored.key);
    }
    if (!lacking.empty()) {
        m_weights.diagnostics.push_back(
            {Diagnostic::Severity::Problem, "no_data",
             fmt::format("{} has only the shapes of {} ({}); give {} weights to load", program.name,
                         counted(std::ssize(lacking), "tensor"), listSome(lacking), name()),
             lacking.front()});
    }
}

void GraphRunner::load(const Context & /*context*/)
{
    m_held.clear();
    m_parameters.clear();
    m_learner = nullptr;
    m_interpreter = compute::makeInterpreter(m_gpu);
}

std::int64_t GraphRunner::batchSizeNear(std::int64_t wanted) const
{
    const BatchRange range = batchRangeOf(facing());
    return std::clamp(wanted, range.least, range.most);
}

Samples GraphRunner::filledUp(const Samples &batch) const
{
    const std::int64_t size = batchSizeNear(batch.count);
    if (batch.isOneCall || size == batch.count)
        return batch;
    std::vector<std::int64_t> indices = positions(0, size);
    for (std::int64_t &index : indices)
        index %= batch.count;
    return batch.subset(indices);
}

KeyedTensors GraphRunner::inputsFor(const Samples &batch, const Context &context)
{
    const std::string model = m_spec.takesInputsOf ? "the teacher" : name();
    KeyedTensors inputs = inputsAtPorts(facing(), bind(batch, model, context).arguments, model);
    if (!m_spec.takesInputsOf)
        return inputs;
    const Samples own{inputsOfStudent(*m_spec.takesInputsOf, *m_spec.program, inputs), batch.count,
                      batch.origin};
    return inputsAtPorts(m_graph, bindInputs(own, argumentsOf(m_graph), name()).arguments, name());
}

std::vector<DatumPtr> GraphRunner::run(const KeyedTensors &inputs, const Context &context)
{
    const auto given = [&](ValueId id) {
        if (const auto held = m_held.find(id); held != m_held.end())
            return held->second;
        if (const auto stored = m_stored.find(id); stored != m_stored.end())
            return m_interpreter->lazy(stored->second->dtype(), stored->second->shape(),
                                       readerOf(stored->second, context));
        const auto port = std::ranges::find(m_graph.inputs, id, &Graph::Port::value);
        const TensorPtr &input = inputs.at(port - m_graph.inputs.begin()).tensor;
        return m_interpreter->load(input->dtype(), input->shape(), readerOf(input, context));
    };
    return m_schedule.run(*m_interpreter, given, context);
}

compute::Evaluation GraphRunner::evaluate(const Samples &batch, const Context &context)
{
    const Samples full = filledUp(batch);
    const KeyedTensors inputs = inputsFor(full, context);
    compute::Evaluation evaluation{.drewRandomNumbers =
                                       std::ranges::any_of(m_graph.nodes, drawsRandomNumbers)};
    blamingInputs(inputs, [&] {
        for (DatumPtr &datum : run(inputs, context)) {
            const std::string &output = m_graph.outputs[evaluation.outputs.size()].name;
            evaluation.outputs.push_back(m_interpreter->read(*std::exchange(datum, nullptr)));
            evaluation.outputs.back().name = output;
        }
    });
    if (full.count == batch.count)
        return evaluation;
    for (compute::NamedArray &output : evaluation.outputs) {
        if (output.shape.empty() || output.shape[0] != full.count) {
            throw FileError(
                m_spec.script,
                fmt::format("it takes {} at a time, and its output '{}' has no first axis that counts them; "
                            "give exactly that many, or choose one output",
                            counted(full.count, "sample"), output.name));
        }
        output.bytes.resize(output.bytes.size() / full.count * batch.count);
        output.shape[0] = batch.count;
    }
    return evaluation;
}

LoadedProgram GraphRunner::loadedFor(const Samples &samples, std::int64_t batchSize, const Context &context)
{
    const Samples first =
        samples.isOneCall ? samples
                          : samples.subset(positions(0, std::min(samples.count, batchSizeNear(batchSize))));
    LoadedProgram loaded{m_spec.program, {}, m_weights.plan, inputsFor(filledUp(first), context)};
    for (const Graph::Stored &stored : m_graph.stored) {
        if (const auto found = m_stored.find(stored.value); found != m_stored.end())
            loaded.weights[stored.key] = found->second;
    }
    return loaded;
}

void GraphRunner::startTraining(const compute::Optimisation &how, const std::vector<bool> &frozen,
                                const Context &context)
{
    std::unique_ptr<compute::Learner> learner = compute::makeLearner(how, m_gpu);
    m_learner = learner.get();
    m_interpreter = std::move(learner);
    std::unordered_map<std::string_view, std::size_t> ownerOf;
    for (std::size_t i = 0; i < m_slots.size(); ++i) {
        const compute::Slot &slot = m_slots[i];
        ownerOf[slot.name] = slot.owner;
        if (slot.owner == i && slot.isParameter && !frozen[i] &&
            (isFloating(slot.dtype) || isComplex(slot.dtype)))
            m_parameters[i] = m_learner->parameter(slot.dtype, slot.shape, readerOf(m_state[i], context));
    }
    for (const Graph::Stored &stored : m_graph.stored) {
        const auto read = m_stored.find(stored.value);
        if (read == m_stored.end())
            continue;
        const auto parameter = stored.kind == Graph::Stored::Kind::Parameter
                                   ? m_parameters.find(ownerOf.at(stored.key))
                                   : m_parameters.end();
        const TensorPtr &tensor = read->second;
        m_held[stored.value] =
            parameter != m_parameters.end()
                ? parameter->second
                : m_learner->load(tensor->dtype(), tensor->shape(), readerOf(tensor, context));
    }
}

double GraphRunner::train(const Samples &batch, const KeyedTensors &targets, const Context &context)
{
    // The gradients of as many runs as the graph needs for the batch add up to one step.
    const std::int64_t size = batchSizeNear(batch.count);
    double loss = 0;
    m_learner->record(true);
    for (std::int64_t first = 0; first < batch.count; first += size) {
        const std::vector<std::int64_t> indices = positions(first, std::min(size, batch.count - first));
        const KeyedTensors inputs = inputsFor(filledUp(batch.subset(indices)), context);
        blamingInputs(inputs, [&] {
            const std::vector<DatumPtr> outputs = run(inputs, context);
            std::vector<DatumPtr> trained;
            compute::NamedArrays arrays;
            for (const auto &[output, target] : inside(m_spec.output, targets)) {
                trained.push_back(outputs.at(std::ranges::find(m_graph.outputs, output, &Graph::Port::name) -
                                             m_graph.outputs.begin()));
                arrays.push_back(arrayOf({output, rowsOf(target, indices)}, context));
            }
            loss += m_learner->backpropagate(
                trained, arrays, static_cast<double>(indices.size()) / static_cast<double>(batch.count));
        });
    }
    m_learner->record(false);
    m_learner->step();
    return loss;
}

std::vector<std::string> GraphRunner::unreached() const
{
    std::vector<std::string> names;
    for (const auto &[slot, parameter] : m_parameters) {
        if (!m_learner->isReached(*parameter))
            names.push_back(m_slots[slot].name);
    }
    return names;
}

KeyedTensors GraphRunner::stateDict() const
{
    KeyedTensors state;
    for (const compute::Slot &slot : m_slots) {
        const auto parameter = m_parameters.find(slot.owner);
        if (slot.owner < state.size())
            state.push_back({slot.name, state[slot.owner].tensor});
        else if (parameter != m_parameters.end())
            state.push_back({slot.name, tensorOf(m_interpreter->read(*parameter->second)).tensor});
        else
            state.push_back({slot.name, m_state[slot.owner]});
    }
    return state;
}

} // namespace tensorgraft
