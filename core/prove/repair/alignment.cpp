#include "core/prove/repair/alignment.h"

#include "core/compute/module.h"

#include <algorithm>
#include <utility>

namespace tensorgraft::proving {
namespace {

constexpr std::int64_t keptBytes = std::int64_t{512} << 20;

/// Rounding gives about 1e-6, and adds up through a deep model. A wrong weight gives 1e-3 and more. This only
/// steers the search: the proof has a fixed tolerance.
double toleranceAfter(double drift)
{
    return std::clamp(16 * drift, 2e-5, 1e-4);
}

/// What a candidate makes of the values, such as the logarithm of a negative one, is nobody's problem.
Context quiet(const Context &context)
{
    return {context.stop, context.device};
}

} // namespace

Alignment::Alignment(const WayMaker &maker)
    : m_maker(maker),
      m_trace(teacher().flow,
              [&](const Watcher &watcher) { return maker.models.runTeacher(0, maker.varied, watcher); }),
      m_teacherDepths(teacher().layers.depths(teacher().flow, [](const Layer &) { return true; }, {})),
      m_derivedLayers(derivedLayersOf(teacher())), m_likeness(maker.models),
      m_evaluator(student().flow, *maker.models.interpreter, keptBytes, quiet(maker.models.context))
{
    m_now.partners.resize(student().flow.graph.values.size());
    m_now.outputs.resize(student().flow.graph.outputs.size());
    commit(evaluate({}, maker.models.studentsFixtures(0)));
}

std::optional<Alignment::Trial> Alignment::attempt(Ways ways, const Change &code)
{
    try {
        Change change = m_maker.changeFor(ways);
        change.add(code);
        return evaluate(std::move(ways), std::move(change));
    } catch (const compute::GpuOutOfMemory &) {
        throw;
    } catch (const FileError &) {
        throw;
    } catch (const Error &) {
        return std::nullopt;
    }
}

Alignment::Trial Alignment::evaluate(Ways ways, Change change)
{
    const Dataflow &flow = student().flow;
    compute::Interpreter &interpreter = *m_maker.models.interpreter;
    Trial trial{.ways = std::move(ways), .standing = {.partners = m_now.partners, .outputs = m_now.outputs}};
    Standing &standing = trial.standing;
    std::vector<ValueId> telling;
    trial.draft = m_evaluator.attempt(std::move(change), [&](ValueId value, const Datum &datum) {
        if (!needsSketch(flow, value))
            return;
        standing.partners[value] = {};
        interpreter.visit(datum, [&](std::span<const float> elements) {
            if (const std::optional<Sketch> sketch = tellingSketchOf(flow, value, elements)) {
                standing.partners[value] = m_trace.partnerOf(*sketch, toleranceAfter(m_drift));
                telling.push_back(value);
            }
        });
    });
    bool hasNewOutputs = false;
    for (std::size_t i = 0; i < flow.graph.outputs.size(); ++i) {
        const auto &[name, value] = flow.graph.outputs[i];
        if (!trial.draft.values.contains(value))
            continue;
        standing.outputs[i] = outputOf(name, *m_evaluator.valueOf(value, &trial.draft), interpreter);
        hasNewOutputs = true;
    }
    standing.pairing = hasNewOutputs ? pairOutputs(m_trace.outputs(), standing.outputs) : m_now.pairing;
    settle(standing);
    trial.isClean =
        std::ranges::all_of(telling, [&](ValueId value) -> bool { return standing.studentSettled[value]; });
    return trial;
}

void Alignment::settle(Standing &standing) const
{
    const Dataflow &flow = student().flow;
    standing.studentSettled.assign(flow.graph.values.size(), false);
    standing.teacherSettled.assign(teacher().flow.graph.values.size(), false);

    std::int64_t progress = 0;
    std::int64_t partners = 0;
    // Only the first counts: a branch that adds nothing leaves a value as it was, and shows nothing.
    const auto count = [&](ValueId value) {
        const Partner &partner = standing.partners[value];
        if (!partner.exists() || standing.teacherSettled[partner.value])
            return;
        standing.teacherSettled[partner.value] = true;
        standing.studentSettled[value] = true;
        ++partners;
    };
    for (const compute::Graph::Port &input : flow.graph.inputs)
        count(input.value);
    for (const GraphNode &node : flow.graph.nodes)
        std::ranges::for_each(node.results, count);
    for (const auto &[theirs, own] : standing.pairing.agreeing) {
        if (standing.outputs[own].isDiscrete)
            continue;
        standing.teacherSettled[teacher().flow.graph.outputs[theirs].value] = true;
        standing.studentSettled[flow.graph.outputs[own].value] = true;
    }
    flow.markExplained(standing.studentSettled);
    teacher().flow.markExplained(standing.teacherSettled);
    for (const ValueId landmark : m_trace.landmarks())
        progress += standing.teacherSettled[landmark] ? 1 + m_teacherDepths[landmark] : 0;
    standing.score = {2 * standing.pairing.telling - standing.pairing.crossed, progress, partners,
                      std::ranges::count(standing.studentSettled, true)};
    for (std::size_t value = 0; value < standing.partners.size(); ++value) {
        if (standing.partners[value].exists())
            standing.studentSettled[value] = true;
    }
}

void Alignment::commit(Trial trial)
{
    std::vector<double> distances;
    for (const auto &[value, datum] : trial.draft.values) {
        if (trial.standing.partners[value].exists())
            distances.push_back(trial.standing.partners[value].distance);
    }
    std::ranges::sort(distances);
    m_drift = distances.empty() ? m_drift : std::max(m_drift, distances[distances.size() / 2]);
    for (auto &[key, way] : trial.ways)
        m_ways[key] = std::move(way);
    m_evaluator.commit(std::move(trial.draft));
    m_now = std::move(trial.standing);
}

void Alignment::returnTo(const Ways &earlier)
{
    Ways changed;
    std::vector<ValueId> unchosen;
    for (const auto &[key, way] : std::exchange(m_ways, earlier)) {
        if (earlier.contains(key) && earlier.at(key).signature() != way.signature())
            changed[key] = earlier.at(key);
        for (const std::size_t stored :
             earlier.contains(key) ? std::vector<std::size_t>() : student().uses.at(key))
            unchosen.push_back(student().flow.graph.stored[stored].value);
    }
    for (const ValueId value : m_evaluator.withdraw(std::move(unchosen)))
        m_now.partners[value] = {};
    for (std::size_t i = 0; i < m_now.outputs.size(); ++i) {
        if (!isKnown(student().flow.graph.outputs[i].value))
            m_now.outputs[i] = {};
    }
    m_now.pairing = pairOutputs(m_trace.outputs(), m_now.outputs);
    commit(evaluate({}, m_maker.changeFor(changed)));
}

Ways Alignment::waysOf(const Layer &layer) const
{
    Ways ways;
    for (const std::string &key : layer.keys()) {
        if (m_ways.contains(key))
            ways[key] = m_ways.at(key);
    }
    return ways;
}

bool Alignment::isChosen(const Layer &layer) const
{
    return std::ranges::all_of(layer.main().keys,
                               [&](const std::string &key) { return m_ways.contains(key); });
}

Output Alignment::elementsOf(ValueId value)
{
    return outputOf({}, *m_evaluator.valueOf(value), *m_maker.models.interpreter);
}

ValueId Alignment::partnerOf(ValueId value) const
{
    return value < 0 ? -1 : m_now.partners[student().flow.origin(value)].value;
}

bool Alignment::arePartners(ValueId own, ValueId teachers) const
{
    return partnerOf(own) >= 0 && teachers >= 0 && partnerOf(own) == m_trace.firstLike(teachers);
}

std::vector<NodeId> Alignment::openNodes() const
{
    const Dataflow &flow = student().flow;
    std::vector<NodeId> open;
    for (NodeId id = 0; id < flow.nodeCount(); ++id) {
        const auto isOpen = [&](ValueId result) {
            return isKnown(result) && flow.dependsOnWeights[result] &&
                   !m_now.studentSettled[flow.origin(result)];
        };
        if (flow.isActiveNode(id) && std::ranges::any_of(flow.node(id).results, isOpen))
            open.push_back(id);
    }
    return open;
}

const Layer *Alignment::counterpartOf(const Layer &layer) const
{
    const auto way = m_ways.find(layer.main().keys[0]);
    const bool isLinked = way != m_ways.end() && way->second.kind == Way::Kind::Link;
    const auto holds = [&](const Layer &other) {
        return isLinked && std::ranges::any_of(other.units, [&](const Unit &unit) {
                   return std::ranges::find_first_of(unit.keys, way->second.from) != unit.keys.end();
               });
    };
    const Layer *best = nullptr;
    int bestFit = 0;
    for (const Layer &other : teacher().layers.singles) {
        const int fit = (!holds(other)                ? 0
                         : other.mixes == layer.mixes ? 8
                                                      : 4) +
                        2 * int{arePartners(layer.output, other.output)} +
                        int{arePartners(layer.input, other.input)};
        if (fit > bestFit) {
            best = &other;
            bestFit = fit;
        }
    }
    return best;
}

} // namespace tensorgraft::proving
