#include "core/plan/op_chain.h"

#include "core/base/text.h"

#include <fmt/core.h>

#include <unordered_set>

namespace tensorgraft {
namespace {

/// Splits of splits multiply, and so do joins of what was split.
constexpr std::size_t maxParts = 1'000'000;

/// Visits each flow upstream, and each op's inputs once however many of its outputs lead to them.
void visitUpstream(const Flow &flow, std::unordered_set<const Application *> &seen,
                   const std::function<void(const Flow &)> &visit)
{
    visit(flow);
    if (flow.madeBy && seen.insert(flow.madeBy.get()).second) {
        for (const Flow &input : flow.madeBy->inputs)
            visitUpstream(input, seen, visit);
    }
}

Tensors runOp(const Op &op, const OpCall &call, bool inverse)
{
    if (inverse && !op.invert)
        throw Error("it cannot be undone");
    return (inverse ? op.invert : op.apply)(call);
}

/// One step of a chain, applied to lanes.
class StepRunner {
public:
    StepRunner(const OpChain &chain, std::size_t index, const std::vector<std::string> &outputKeys)
        : m_chain(chain), m_outputKeys(outputKeys), m_step(chain.rule.steps[index]),
          m_later(chain.rule.steps.begin() + static_cast<std::ptrdiff_t>(index) + 1, chain.rule.steps.end())
    {
    }

    std::vector<Lane> run(std::vector<Lane> lanes) const
    {
        if (!m_step.over.empty())
            return m_step.arity == Op::Arity::Join ? gather(std::move(lanes)) : scatter(lanes);
        for (Lane &lane : lanes) {
            if (m_step.arity == Op::Arity::Each)
                applyToEach(lane);
            else if (m_step.when)
                applyToSome(lane);
            else
                applyToAll(lane);
        }
        return lanes;
    }

private:
    /// Whether the results of this step pair up with the rule's output keys.
    bool givesOutputs() const
    {
        return std::ranges::all_of(m_later,
                                   [](const CompiledStep &step) { return step.arity == Op::Arity::Each; });
    }

    std::vector<std::string> outputKeys(const Lane &lane) const
    {
        if (!givesOutputs())
            return {};
        return m_outputKeys.empty() ? m_chain.rule.outputKeys(m_chain.scopeOf(lane), lane.inputKeys)
                                    : m_outputKeys;
    }

    /// Empty unless the target has them all.
    Tensors targetsOf(const std::vector<std::string> &keys) const
    {
        Tensors targets;
        for (const std::string &key : keys) {
            const Rooted *target = m_chain.rule.reversed ? nullptr : m_chain.recipe.target();
            targets.push_back(target ? target->findTensor(key) : nullptr);
        }
        return std::ranges::count(targets, nullptr) == 0 ? targets : Tensors();
    }

    /// `keys` are those that the results will have, if known.
    std::vector<Flow> apply(const Lane &lane, std::vector<Flow> inputs, std::size_t part,
                            const std::vector<std::string> &keys, std::size_t outputCount) const
    {
        m_chain.recipe.throwIfStopped();
        MatchScope scope = m_chain.scopeOf(lane);
        scope.input = inputs.at(0).tensor;
        scope.part = part + m_chain.rule.firstPart;
        if (m_step.when && !isTrue(evaluate(*m_step.when, scope)))
            return inputs;
        OpCall call{.targets = targetsOf(keys),
                    .outputCount = outputCount,
                    .key = keys.empty() ? lane.inputKeys.front() : keys.front(),
                    .seed = m_chain.seed};
        std::size_t paths = 0;
        for (const Flow &input : inputs) {
            call.inputs.push_back(input.tensor);
            paths += input.madeBy ? input.madeBy->paths : 1;
        }
        if (paths > maxParts)
            throw Error(fmt::format("the rule's splits and joins multiply to more than {} parts", maxParts));
        call.tell = [this, &call](const Diagnostic &told) {
            m_chain.tell({told.severity, told.kind, told.message, call.key, {}, -1, m_step.line});
        };
        auto arguments = m_step.argumentsIn(scope);
        call.arguments = arguments->complete;
        const Tensors results = runOp(*m_step.op, call, m_chain.rule.reversed);

        const auto application = std::make_shared<Application>(Application{
            m_step.op, std::move(arguments), std::move(inputs), results.size(), m_step.line, paths});
        std::vector<Flow> flows;
        for (const TensorPtr &result : results)
            flows.push_back({result, {}, application, flows.size()});
        return flows;
    }

    void applyToEach(Lane &lane) const
    {
        const std::vector<std::string> keys = outputKeys(lane);
        const bool paired = keys.size() == lane.flows.size();
        for (std::size_t part = 0; part < lane.flows.size(); ++part) {
            const std::vector<std::string> key =
                paired ? std::vector{keys[part]} : std::vector<std::string>();
            const bool skipped = paired && m_chain.rule.rule->optional && !m_chain.rule.reversed &&
                                 m_chain.recipe.target() && targetsOf(key).empty();
            if (!skipped)
                lane.flows[part] = apply(lane, {lane.flows[part]}, part, key, 1).at(0);
        }
    }

    /// A join or a split with a `when`. Its results stand where the first tensor that it takes stood.
    void applyToSome(Lane &lane) const
    {
        if (m_chain.rule.reversed)
            throw Error("with a 'when' of its own, it cannot be undone");
        MatchScope scope = m_chain.scopeOf(lane);
        std::vector<Flow> taken;
        std::vector<Flow> others;
        std::size_t first = 0;
        for (std::size_t part = 0; part < lane.flows.size(); ++part) {
            scope.input = lane.flows[part].tensor;
            scope.part = part;
            (isTrue(evaluate(*m_step.when, scope)) ? taken : others).push_back(lane.flows[part]);
            first += taken.empty() ? 1 : 0;
        }
        const bool joins = m_step.arity == Op::Arity::Join;
        if (joins ? taken.size() < 2 : taken.size() != 1)
            throw Error(fmt::format("it takes {}, and its 'when' picks {}",
                                    joins ? "several tensors" : "one tensor", taken.size()));
        const std::vector<Flow> results = apply(lane, std::move(taken), first, {}, joins ? 1 : 0);
        others.insert(others.begin() + static_cast<std::ptrdiff_t>(first), results.begin(), results.end());
        lane.flows = std::move(others);
    }

    void applyToAll(Lane &lane) const
    {
        std::vector<std::string> keys = outputKeys(lane);
        const bool joins = m_step.arity == Op::Arity::Join;
        const bool recounted = std::ranges::any_of(m_later, [](const CompiledStep &step) {
            return step.arity != Op::Arity::Each && step.over.empty();
        });
        keys.resize(joins ? std::min<std::size_t>(keys.size(), 1) : keys.size());
        lane.flows = apply(lane, lane.flows, 0, keys,
                           joins       ? 1
                           : recounted ? 0
                                       : m_chain.rule.outputs.size());
    }

    std::vector<Lane> scatter(const std::vector<Lane> &lanes) const
    {
        std::vector<Lane> scattered;
        for (const Lane &lane : lanes) {
            const std::size_t first = scattered.size();
            for (std::size_t part = 0; part < lane.flows.size(); ++part) {
                const std::vector<Flow> pieces = apply(lane, {lane.flows[part]}, part, {}, 0);
                if (part > 0 && pieces.size() != scattered.size() - first)
                    throw Error("the rule's tensors do not give the same number of parts");
                if (first + pieces.size() > maxParts)
                    throw Error(fmt::format("one match gives more than {} tensors", maxParts));
                for (std::size_t i = 0; i < pieces.size(); ++i) {
                    m_chain.recipe.throwIfStopped();
                    if (part == 0)
                        scattered.emplace_back(Lane{lane.bindings, lane.inputKeys})
                            .bindings.emplace_back(m_step.over, std::to_string(i));
                    scattered[first + i].flows.push_back(pieces[i]);
                }
            }
        }
        return scattered;
    }

    /// A gap would shift every later part to a wrong position.
    void requireConsecutive(const std::vector<std::string> &numbers) const
    {
        const std::optional<std::int64_t> first = parseInteger(numbers.front());
        for (std::size_t i = 0; i < numbers.size(); ++i) {
            const std::optional<std::int64_t> number = parseInteger(numbers[i]);
            if (!first || !number || *first < 0 || *number < 0)
                throw Error(fmt::format("<{}> must be a number to give an order, and it is '{}'", m_step.over,
                                        numbers[i]));
            if (*number - *first != static_cast<std::int64_t>(i))
                throw Error(fmt::format("<{}> goes from {} to {}, so a part is missing", m_step.over,
                                        numbers[i - 1], numbers[i]));
        }
        if (*first == 0)
            return;
        // A stated count, or the target's shape, shows whether parts are missing before the first.
        const bool isChecked =
            !m_chain.rule.reversed && (!m_chain.rule.rule->expect.isNull() || m_chain.recipe.target() ||
                                       (*first == 1 && m_chain.mayCountFromOne));
        m_chain.tell({.severity = isChecked ? Diagnostic::Severity::Note : Diagnostic::Severity::Problem,
                      .kind = "incomplete",
                      .message = fmt::format(
                          "<{}> starts at {}, which becomes position 0{}", m_step.over, *first,
                          isChecked ? "" : "; if no part is missing, state their number with `expect`"),
                      .line = m_step.line});
    }

    std::vector<Lane> gather(std::vector<Lane> lanes) const
    {
        using Members = std::map<std::string, std::vector<Flow>, decltype(&naturalLess)>;
        std::map<Bindings, std::pair<Lane, Members>> groups;
        for (Lane &lane : lanes) {
            m_chain.recipe.throwIfStopped();
            const std::string *found = findBinding(lane.bindings, m_step.over);
            if (!found)
                throw Error(fmt::format("the key does not hold <{}>", m_step.over));
            const std::string number = *found;
            std::erase_if(lane.bindings, [&](const auto &binding) { return binding.first == m_step.over; });
            auto &group = groups.try_emplace(lane.bindings, lane, Members(naturalLess)).first->second;
            group.second[number] = std::move(lane.flows);
        }
        std::vector<Lane> gathered;
        for (auto &[bindings, group] : groups) {
            auto &[lane, members] = group;
            std::vector<std::string> numbers;
            for (const auto &[number, flows] : members)
                numbers.push_back(number);
            requireConsecutive(numbers);
            for (std::size_t part = 0; part < lane.flows.size(); ++part) {
                std::vector<Flow> inputs;
                for (const auto &[number, flows] : members) {
                    if (flows.size() != lane.flows.size())
                        throw Error("the rule's tensors do not give the same number of parts");
                    inputs.push_back(flows[part]);
                }
                lane.flows[part] = apply(lane, std::move(inputs), part, {}, 1).at(0);
            }
            gathered.push_back(std::move(lane));
        }
        return gathered;
    }

    const OpChain &m_chain;
    const std::vector<std::string> &m_outputKeys;
    const CompiledStep &m_step;
    std::span<const CompiledStep> m_later;
};

/// Where one tensor becomes a copy for each key of `to`: after the last op that joins or splits, so that
/// each copy can be fitted to its own target. Nowhere when a split decides the number of tensors.
std::optional<std::size_t> copyingPoint(const CompiledRule &rule)
{
    std::size_t point = 0;
    bool split = false;
    for (std::size_t i = 0; i < rule.steps.size(); ++i) {
        const CompiledStep &step = rule.steps[i];
        point = step.arity == Op::Arity::Each ? point : i + 1;
        split = step.arity == Op::Arity::Each || !step.over.empty() ? split : step.arity == Op::Arity::Split;
    }
    return split || rule.outputs.size() < 2 ? std::nullopt : std::optional(point);
}

} // namespace

std::vector<std::string> Flow::originKeys() const
{
    if (!madeBy)
        return {key};
    if (madeBy->inputs.size() == 1)
        return madeBy->inputs.front().originKeys();
    std::vector<std::string> keys;
    std::unordered_set<std::string_view> listed;
    std::unordered_set<const Application *> seen;
    visitUpstream(*this, seen, [&](const Flow &flow) {
        if (!flow.madeBy && listed.insert(flow.key).second)
            keys.push_back(flow.key);
    });
    return keys;
}

std::string Flow::description() const
{
    if (!madeBy)
        return key;
    std::string text = madeBy->description;
    if (text.empty()) {
        constexpr std::size_t shown = 3;
        std::vector<std::string> inputs(madeBy->inputs.size());
        for (std::size_t i = 0; i < std::min(inputs.size(), shown); ++i)
            inputs[i] = madeBy->inputs[i].description().substr(0, 1000);
        text = inputs.size() == 1 ? std::move(inputs[0]) : '[' + listSome(inputs, shown) + ']';
        text.append(" | ").append(madeBy->arguments->text);
    }
    if (madeBy->outputCount == 1)
        return text;
    madeBy->description = text;
    return fmt::format("{} | part {} of {}", text, position + 1, madeBy->outputCount);
}

bool Flow::passedThrough(std::string_view opName) const
{
    return passedThrough([&](const Application &step) { return step.op->name == opName; });
}

bool Flow::passedThrough(const std::function<bool(const Application &)> &test) const
{
    // Most flows are a chain from tensors that were read, and need no record of what was seen.
    if (!madeBy || test(*madeBy))
        return madeBy != nullptr;
    if (madeBy->inputs.size() == 1)
        return madeBy->inputs.front().passedThrough(test);
    bool passed = false;
    std::unordered_set<const Application *> seen;
    visitUpstream(*this, seen,
                  [&](const Flow &flow) { passed = passed || (flow.madeBy && test(*flow.madeBy)); });
    return passed;
}

MatchScope OpChain::scopeOf(const Lane &lane) const
{
    MatchScope scope(recipe, lane.bindings);
    if (rule.rule->kind == Rule::Kind::Move || rule.rule->kind == Rule::Kind::Drop)
        scope.sourceKeys = lane.inputKeys;
    scope.targetKeys = [this, &lane] {
        MatchScope inner(recipe, lane.bindings);
        inner.sourceKeys = lane.inputKeys;
        return rule.reversed ? lane.inputKeys : rule.outputKeys(inner, lane.inputKeys);
    };
    return scope;
}

std::vector<Lane> OpChain::run(std::vector<Lane> lanes, const std::vector<std::string> &outputKeys) const
{
    const std::optional<std::size_t> copyAt = copyingPoint(rule);
    for (std::size_t i = 0; i <= rule.steps.size(); ++i) {
        for (Lane &lane : lanes) {
            if (i == copyAt && lane.flows.size() == 1)
                lane.flows.assign(rule.outputs.size(), Flow(lane.flows[0]));
        }
        if (i == rule.steps.size())
            break;
        try {
            lanes = StepRunner(*this, i, outputKeys).run(std::move(lanes));
        } catch (const Error &error) {
            throw StepError(fmt::format("{}: {}", rule.steps[i].op->name, error.what()), rule.steps[i].line);
        }
    }
    return lanes;
}

Tensors callOp(const Op &op, const Value &arguments, OpCall call, bool inverse)
{
    call.arguments = op.completeArguments(arguments);
    return runOp(op, call, inverse);
}

} // namespace tensorgraft
