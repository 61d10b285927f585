#include "core/plan/diagnostics.h"
#include "core/plan/reversal.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

using Severity = Diagnostic::Severity;

/// Carries converted tensors upstream through a forward mapping.
class Unwinder {
public:
    Unwinder(const Recipe &recipe, Mapping &result) : m_recipe(recipe), m_result(result) {}

    /// `actual` is what `planned` became.
    void push(const Flow &planned, Flow actual, int rule)
    {
        if (!planned.madeBy) {
            if (const auto [earlier, isNew] = m_restored.try_emplace(planned.key, m_result.drafts.size());
                !isNew) {
                compareCopies(planned.key, m_result.drafts[earlier->second].flow, actual);
            } else {
                std::vector<std::string> sources = actual.originKeys();
                m_result.drafts.push_back(
                    {planned.key, rule < 0 ? PlannedTensor::Origin::Copied : PlannedTensor::Origin::Rule,
                     rule, std::move(actual), std::move(sources)});
            }
            return;
        }
        const Application &step = *planned.madeBy;
        std::map<std::size_t, Flow> &known = m_outputs[&step];
        if (!known.try_emplace(planned.position, std::move(actual)).second || known.size() < step.outputCount)
            return;
        try {
            undo(step, known, rule);
        } catch (const Error &error) {
            for (const std::string &key : planned.originKeys())
                fail(key, known.begin()->second.originKeys().front(),
                     fmt::format("{}: {}", step.op->name, error.what()), rule, step.line);
        }
    }

    void fail(const std::string &key, const std::string &convertedKey, const std::string &cause, int rule,
              int line)
    {
        m_failures.try_emplace(key, Diagnostic{Severity::Problem, "irreversible", key + ": " + cause, key,
                                               convertedKey, rule, line});
    }

    /// For a rule whose own problem is reported already.
    void giveUp(const std::string &key, const Draft &forward)
    {
        if (m_restored.try_emplace(key, m_result.drafts.size()).second)
            m_result.drafts.push_back({.key = key, .rule = forward.rule, .sources = {forward.key}});
    }

    /// A failure matters only where no other rule gave the tensor back.
    void finish()
    {
        for (const auto &[key, failure] : m_failures) {
            if (m_restored.try_emplace(key, m_result.drafts.size()).second) {
                m_result.diagnostics.push_back(failure);
                m_result.drafts.push_back({.key = key, .rule = failure.rule});
            }
        }
    }

    bool hasRestored(const std::string &key) const { return m_restored.contains(key); }

private:
    void undo(const Application &step, const std::map<std::size_t, Flow> &outputs, int rule)
    {
        auto undone = std::make_shared<Application>(
            Application{step.op, step.arguments, {}, step.inputs.size(), step.line});
        OpCall call{.outputCount = step.inputs.size(),
                    .key = step.inputs[0].originKeys().front(),
                    .seed = m_recipe.seed};
        for (const auto &[position, flow] : outputs) {
            call.inputs.push_back(flow.tensor);
            undone->inputs.push_back(flow);
        }
        for (const Flow &input : step.inputs)
            call.targets.push_back(input.tensor);
        call.tell = [&, key = call.key](const Diagnostic &told) {
            m_result.tell({told.severity, told.kind, told.message, key, {}, rule, step.line});
        };
        const Tensors inputs = callOp(*step.op, step.arguments->given, std::move(call), true);
        if (inputs.size() != step.inputs.size())
            throw Error("undoing it gives another number of tensors than it took");
        for (std::size_t i = 0; i < inputs.size(); ++i)
            push(step.inputs[i], {inputs[i], {}, undone, i}, rule);
    }

    const Recipe &m_recipe;
    Mapping &m_result;
    std::unordered_map<const Application *, std::map<std::size_t, Flow>> m_outputs;
    /// Their positions among the drafts.
    std::unordered_map<std::string, std::size_t> m_restored;
    std::map<std::string, Diagnostic> m_failures;
};

/// Whether a problem of the forward run is one of the reversal. A stamp shows that the rules ran just so,
/// and only rules that move tensors are undone.
bool matters(const Diagnostic &diagnostic, const ForwardRun &run)
{
    if (diagnostic.kind == "no_match" || diagnostic.kind == "incomplete")
        return diagnostic.isProblem() && !run.stamp &&
               run.recipe.rules[diagnostic.rule].kind == Rule::Kind::Move;
    return diagnostic.isProblem();
}

/// What the recipe dropped is the original's own, unless that ties it to a tensor that came back.
void restoreDropped(const Mapping &forward, const Unwinder &unwinder, const Rooted &original,
                    const Context &context, Mapping &result)
{
    if (forward.dropped.empty())
        return;
    std::unordered_map<const Tensor *, std::size_t> restored;
    for (std::size_t i = 0; i < result.drafts.size(); ++i) {
        context.throwIfStopped();
        restored.try_emplace(original.findTensor(result.drafts[i].key).get(), i);
    }
    for (const Item *item : original.items()) {
        context.throwIfStopped();
        const std::string key(original.keyOf(*item));
        if (!item->isTensor() || !forward.dropped.contains(item) || unwinder.hasRestored(key))
            continue;
        Draft draft{key, PlannedTensor::Origin::Kept, -1, {item->tensor(), key}};
        if (const auto twin = restored.find(item->tensor().get()); twin != restored.end()) {
            const Draft &tied = result.drafts[twin->second];
            draft = {key, PlannedTensor::Origin::Tied, tied.rule, tied.flow, tied.sources};
        }
        result.drafts.push_back(std::move(draft));
    }
}

} // namespace

Mapping unwind(const ForwardRun &run, const Rooted &converted, const Rooted &original)
{
    const Recipe &recipe = run.recipe;
    Mapping forward = mapForward(recipe, run.scope(&original));
    // Of several outputs of one tensor, the most exact gives it back.
    std::ranges::stable_sort(forward.drafts, {}, [&](const Draft &draft) {
        run.context.throwIfStopped();
        return !draft.flow.madeBy ? 0 : draft.flow.passedThrough("cast") ? 2 : 1;
    });
    Mapping result;
    result.matchCounts = forward.matchCounts;
    std::ranges::copy_if(forward.diagnostics, std::back_inserter(result.diagnostics),
                         [&](const Diagnostic &diagnostic) { return matters(diagnostic, run); });
    if (!run.stamp && !hasFatal(result.diagnostics))
        reportOtherRuns(run, original, forward, result.diagnostics);
    Unwinder unwinder(recipe, result);
    for (const Draft &draft : forward.drafts) {
        run.context.throwIfStopped();
        const Item *item = converted.find(draft.key);
        const TensorPtr actual = item ? item->tensor() : nullptr;
        // Explained by the recipe, so not "unused" even if it gives nothing back.
        result.dropped.insert(item);
        if (draft.sources.empty() || draft.origin == PlannedTensor::Origin::Tied)
            continue;
        if (actual && draft.flow.tensor && actual->shape() == draft.flow.tensor->shape()) {
            unwinder.push(draft.flow, {actual, draft.key}, draft.rule);
        } else if (!draft.flow.tensor) {
            for (const std::string &key : draft.sources)
                unwinder.giveUp(key, draft);
        } else {
            for (const std::string &key : draft.sources) {
                unwinder.fail(key, draft.key,
                              fmt::format("the recipe makes {} {} of it, and the source has {}", draft.key,
                                          formatShape(draft.flow.tensor->shape()),
                                          actual ? describe(*actual) : "no such tensor"),
                              draft.rule, draft.rule < 0 ? 0 : recipe.rules[draft.rule].line);
            }
        }
    }
    unwinder.finish();
    for (const auto &[key, item] : forward.values) {
        if (const Item *value = converted.find(key); value && !value->isTensor())
            result.values.emplace_back(original.keyOf(*item), value);
    }
    restoreDropped(forward, unwinder, original, run.context, result);
    result.addTold();
    return result;
}

} // namespace tensorgraft
