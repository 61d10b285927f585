#include "core/prove/trace/evaluator.h"

#include "core/ops/rounded.h"
#include "core/tensor/cast.h"

#include <algorithm>
#include <set>
#include <utility>

namespace tensorgraft::proving {

std::vector<DatumPtr> runPatch(const Patch &patch, compute::Interpreter &interpreter,
                               const std::function<DatumPtr(ValueId)> &valueOf)
{
    std::unordered_map<ValueId, DatumPtr> own;
    if (patch.input)
        own[patch.input->first] = valueOf(patch.input->second);
    std::vector<DatumPtr> results;
    for (const GraphNode &node : patch.nodes) {
        results = interpreter.call(node, [&](ValueId value) {
            const auto found = own.find(value);
            return found == own.end() ? valueOf(value) : found->second;
        });
        for (std::size_t i = 0; i < results.size(); ++i)
            own[node.results[i]] = results[i];
    }
    return results;
}

void Change::add(const Change &other)
{
    for (const auto &[value, tensor] : other.tensors)
        tensors[value] = tensor;
    for (const auto &[value, patch] : other.patches)
        patches[value] = patch;
}

Evaluator::Evaluator(const Dataflow &flow, compute::Interpreter &interpreter, std::int64_t budget,
                     Context context)
    : m_flow(flow), m_interpreter(interpreter), m_budget(budget), m_context(std::move(context)),
      m_isKnown(flow.graph.values.size()), m_isOutput(flow.graph.values.size()),
      m_values(flow.graph.values.size())
{
    for (const compute::Graph::Port &output : flow.graph.outputs)
        m_isOutput[output.value] = true;
}

Evaluator::Draft Evaluator::attempt(Change change, const Observer &observer)
{
    Draft draft{std::move(change)};
    std::set<NodeId> waiting;
    const auto changed = [&](ValueId value) {
        draft.values[value] = nullptr;
        waiting.insert(m_flow.users[value].begin(), m_flow.users[value].end());
    };
    for (const auto &[value, tensor] : draft.change.tensors)
        changed(value);
    for (const auto &[value, patch] : draft.change.patches)
        waiting.insert(m_flow.maker[value]);
    for (NodeId id = 0; id < m_flow.nodeCount() && !m_hasStarted; ++id) {
        if (m_flow.inputs[id].empty())
            waiting.insert(id);
    }
    for (const compute::Graph::Port &input : m_flow.graph.inputs) {
        if (draft.values.contains(input.value))
            observer(input.value, *valueOf(input.value, &draft));
    }

    const auto isThere = [&](ValueId value) { return m_isKnown[value] || draft.values.contains(value); };
    std::vector<ValueId> spent;
    while (!waiting.empty()) {
        const NodeId id = waiting.extract(waiting.begin()).value();
        if (!std::ranges::all_of(m_flow.inputs[id], isThere))
            continue;
        std::ranges::for_each(m_flow.node(id).results, changed);
        if (isDeferred(id))
            continue;
        run(id, draft);
        for (const ValueId result : m_flow.node(id).results) {
            const DatumPtr &datum = draft.values[result];
            if (m_flow.isActive[result] && datum && datum->isTensor())
                observer(result, *datum);
        }
        for (const ValueId value : m_flow.inputs[id]) {
            if (m_flow.users[value].back() == id)
                addSpent(value, spent);
        }
        for (; draft.bytes > m_budget && !spent.empty(); spent.pop_back()) {
            if (const auto found = draft.values.find(spent.back());
                found != draft.values.end() && found->second)
                draft.bytes -= std::exchange(found->second, nullptr)->bytesHeld();
        }
    }
    return draft;
}

void Evaluator::commit(Draft draft)
{
    m_hasStarted = true;
    m_given.add(draft.change);
    for (auto &[value, datum] : draft.values) {
        m_isKnown[value] = true;
        remember(value, std::move(datum));
    }
    forgetOldest();
}

std::vector<ValueId> Evaluator::withdraw(std::vector<ValueId> tensors)
{
    for (const ValueId value : tensors)
        m_isKnown[value] = false;
    for (std::size_t at = 0; at < tensors.size(); ++at) {
        remember(tensors[at], nullptr);
        for (const NodeId user : m_flow.users[tensors[at]]) {
            for (const ValueId result : m_flow.node(user).results) {
                if (m_isKnown[result])
                    tensors.push_back(result);
                m_isKnown[result] = false;
            }
        }
    }
    return tensors;
}

DatumPtr Evaluator::valueOf(ValueId value, Draft *draft)
{
    if (!draft || !draft->values.contains(value)) {
        if (!m_values[value])
            restore(value);
        return m_values[value];
    }
    if (draft->values[value])
        return draft->values[value];
    if (m_flow.maker[value] >= 0) {
        run(m_flow.maker[value], *draft);
    } else {
        draft->values[value] = load(value, draft->change.tensors.at(value));
        draft->bytes += draft->values[value]->bytesHeld();
    }
    return draft->values[value];
}

bool Evaluator::isDeferred(NodeId id) const
{
    return !m_flow.isActiveNode(id) && std::ranges::none_of(m_flow.inputs[id], [&](ValueId value) -> bool {
        return m_flow.isActive[value];
    });
}

void Evaluator::addSpent(ValueId value, std::vector<ValueId> &spent) const
{
    std::set<ValueId> seen;
    for (std::vector<ValueId> next = {value}; !next.empty();) {
        value = next.back();
        next.pop_back();
        if (m_isOutput[value] || (!m_flow.isActive[value] && !m_flow.dependsOnWeights[value]) ||
            !seen.insert(value).second)
            continue;
        spent.push_back(value);
        if (const NodeId maker = m_flow.maker[value]; maker >= 0 && isDeferred(maker))
            std::ranges::copy(m_flow.inputs[maker], std::back_inserter(next));
    }
}

DatumPtr Evaluator::load(ValueId value, const TensorPtr &tensor)
{
    constexpr std::int64_t mostLoadedBytes = 64 << 20;
    const TensorPtr wanted = cast(unrounded(tensor), m_flow.graph.values[value].dtype);
    const auto reader = [wanted, context = m_context](std::int64_t first, std::int64_t count,
                                                      std::byte *out) {
        wanted->read(first, count, out, context);
    };
    return wanted->bytes() > mostLoadedBytes && !m_flow.isActive[value]
               ? m_interpreter.lazy(wanted->dtype(), wanted->shape(), reader)
               : m_interpreter.load(wanted->dtype(), wanted->shape(), reader);
}

std::vector<DatumPtr> Evaluator::call(NodeId id, Draft *draft)
{
    m_context.throwIfStopped();
    const GraphNode &node = m_flow.node(id);
    const auto lookUp = [&](ValueId value) { return valueOf(value, draft); };
    for (const Change *change : {draft ? &draft->change : &m_given, &m_given}) {
        if (!node.results.empty() && change->patches.contains(node.results[0]))
            return runPatch(change->patches.at(node.results[0]), m_interpreter, lookUp);
    }
    return m_interpreter.call(node, lookUp);
}

void Evaluator::run(NodeId id, Draft &draft)
{
    const std::vector<DatumPtr> results = call(id, &draft);
    for (std::size_t i = 0; i < results.size(); ++i) {
        draft.bytes += results[i] ? results[i]->bytesHeld() : 0;
        draft.values[m_flow.node(id).results[i]] = results[i];
    }
}

/// Without recursion, since what is missing may reach back to the inputs.
void Evaluator::restore(ValueId value)
{
    std::set<NodeId> nodes;
    for (std::vector<ValueId> missing = {value}; !missing.empty();) {
        const ValueId next = missing.back();
        missing.pop_back();
        if (m_values[next])
            continue;
        if (const NodeId maker = m_flow.maker[next]; maker < 0)
            remember(next, load(next, m_given.tensors.at(next)));
        else if (nodes.insert(maker).second)
            std::ranges::copy(m_flow.inputs[maker], std::back_inserter(missing));
    }
    for (const NodeId id : nodes) {
        const std::vector<DatumPtr> results = call(id, nullptr);
        for (std::size_t i = 0; i < results.size(); ++i)
            remember(m_flow.node(id).results[i], results[i]);
    }
}

void Evaluator::remember(ValueId value, DatumPtr datum)
{
    m_bytes += (datum ? datum->bytesHeld() : 0) - (m_values[value] ? m_values[value]->bytesHeld() : 0);
    if (datum && !m_values[value])
        m_byAge.push_back(value);
    m_values[value] = std::move(datum);
}

void Evaluator::forgetOldest()
{
    const auto hasRun = [&](NodeId id) {
        return m_flow.node(id).results.empty() || m_isKnown[m_flow.node(id).results[0]];
    };
    for (std::size_t left = m_byAge.size(); left > 0 && m_bytes > m_budget; --left) {
        const ValueId value = m_byAge.front();
        m_byAge.pop_front();
        if (m_values[value] && m_flow.isActive[value] && !std::ranges::all_of(m_flow.users[value], hasRun))
            m_byAge.push_back(value);
        else
            remember(value, nullptr);
    }
}

} // namespace tensorgraft::proving
