#include "core/plan/merge_rule_check.h"

#include "core/base/text.h"
#include "core/model/adapters/adapter.h"
#include "core/model/model.h"
#include "core/ops/low_rank.h"
#include "core/plan/diagnostics.h"

#include <fmt/core.h>

#include <cmath>

namespace tensorgraft {
namespace {

constexpr std::string_view opName = "merge_lora";
/// A scale that follows from a square root is typed rounded.
constexpr double scaleTolerance = 1e-3;

/// The stored tensor, where nothing but casts came after it.
const Tensor *storedBehind(const Flow &flow)
{
    const Flow *at = &flow;
    while (at->madeBy && at->madeBy->op->name == "cast")
        at = &at->madeBy->inputs.at(at->madeBy->inputs.size() > 1 ? at->position : 0);
    return at->madeBy ? nullptr : at->tensor.get();
}

std::string scaleFault(const AdaptedModule &module, const Value &arguments, const Tensor *alphaTensor)
{
    const AdaptedModule::Target &target = module.targets[0];
    const std::optional<double> wanted = module.scale(target);
    const Value *scale = arguments.find("scale");
    const Value *alpha = arguments.find("alpha");
    if (!wanted || (!scale && !alpha && !alphaTensor))
        return {};
    if (!scale && !alpha && alphaTensor != module.alpha.tensor.get())
        return module.alpha.tensor ? "takes another alpha than the adapter's own for those halves" : "";
    const bool isStabilised = arguments.at("rslora").asBool();
    const double given = scale ? scale->asNumber()
                               : (alpha ? alpha->asNumber() : *target.alpha) /
                                     rankDivisor(module.down.tensor->shape()[0], isStabilised);
    if (std::abs(given - *wanted) <= scaleTolerance * std::abs(*wanted))
        return {};
    const std::string source = module.alpha.key.empty() ? target.alphaSource : "alpha tensor";
    return fmt::format(
        "has the scale {:g}, but the adapter's is {:g}, with {:g} for its {}{}; state that, and for a "
        "weaker or stronger adapter use `strength`",
        given, *wanted, *target.alpha, source,
        module.isRankStabilised ? " and use_rslora (`rslora: true`)"
        : isStabilised          ? " and no use_rslora"
                                : "");
}

std::string magnitudeFault(const AdaptedModule &module, const Value &arguments, const Tensor *last)
{
    const Value *dora = arguments.find("dora");
    const std::string_view wanted = module.hasMagnitudePerInput ? "inputs" : "outputs";
    if (!module.magnitude.tensor ||
        (dora && *dora == Value(wanted) && (!last || last == module.magnitude.tensor.get())))
        return {};
    return fmt::format(
        "does not apply the adapter's DoRA magnitudes (use_dora); list them last, with `dora: {}`", wanted);
}

/// Holds each use of the op against the adapter whose halves it takes.
class RuleCheck {
public:
    RuleCheck(const PlanRequest &request, const Plan &plan) : m_recipe(request.recipe), m_source(plan.source)
    {
        std::size_t position = 0;
        for (const PlanSource &source : request.sources) {
            if (const auto &adapter = modelOf(*source.checkpoint).adapter) {
                const bool hasStrength =
                    &source != request.sources.data() && position < m_recipe.strengths.size();
                const double strength = hasStrength ? m_recipe.strengths[position++] : 1;
                for (const AdaptedModule &module : adapter->modules) {
                    if (strength != 1)
                        m_strengths[&module] = strength;
                    if (module.down.tensor && module.up.tensor)
                        m_byUp.emplace(module.up.tensor.get(), &module);
                }
            }
        }
        for (const Composite &composite : modelOf(*plan.source.checkpoint()).composites) {
            const bool hasBase =
                composite.kind == Composite::Kind::Merged || composite.kind == Composite::Kind::Adapted;
            if (const Value *isTransposed = composite.settings.find("transposed");
                hasBase && composite.value && isTransposed && composite.parts.size() > 1)
                m_isTransposed[{composite.parts[0].tensor.get(), composite.parts.at(1).tensor.get()}] =
                    isTransposed->asBool();
        }
    }

    void check(const Draft &draft)
    {
        if (draft.rule < 0 || std::ranges::count(m_recipe.rules[draft.rule].ops, opName, &OpStep::name) == 0)
            return;
        // The op has refused them for their shapes, and this is why.
        if (!draft.flow.tensor && draft.sources.size() > 2)
            checkRoles(draft, m_source.findTensor(draft.sources[1]).get(),
                       m_source.findTensor(draft.sources[2]).get());
        draft.flow.passedThrough([&](const Application &step) {
            if (step.op->name == opName)
                checkStep(draft, step);
            return false;
        });
    }

    const std::unordered_set<const Tensor *> &alphas() const { return m_alphas; }

    void report(Diagnostics &diagnostics) const
    {
        for (const auto &[fault, keys] : m_faults) {
            Diagnostic &problem = diagnostics.emplace_back(ruleProblem(
                m_recipe, fault.first, "adapter", fmt::format("at {} {}", listSome(keys, 2), fault.second)));
            problem.key = keys[0];
        }
    }

private:
    const AdaptedModule *moduleWith(const Tensor *down, const Tensor *up) const
    {
        for (auto [found, end] = m_byUp.equal_range(up); found != end; ++found) {
            if (found->second->down.tensor.get() == down)
                return found->second;
        }
        return nullptr;
    }

    void add(const Draft &draft, std::string fault)
    {
        if (!fault.empty())
            m_faults[{draft.rule, std::move(fault)}].push_back(draft.key);
    }

    const AdaptedModule *checkRoles(const Draft &draft, const Tensor *a, const Tensor *b)
    {
        if (moduleWith(b, a))
            add(draft, "has the adapter's halves swapped; list lora_A (down) before lora_B (up)");
        return moduleWith(a, b);
    }

    void checkStep(const Draft &draft, const Application &step)
    {
        std::vector<const Tensor *> inputs;
        std::ranges::transform(step.inputs, std::back_inserter(inputs), storedBehind);
        const AdaptedModule *module = checkRoles(draft, inputs[1], inputs[2]);
        if (!module)
            return;
        if (!module->unsupported.empty()) {
            add(draft, "merges plain LoRA, but " + module->unsupported);
            return;
        }
        if (module->mid.tensor)
            add(draft, "leaves out the adapter's lora_mid; remove the rule, since the adapter is merged "
                       "without one");
        const Value &arguments = step.arguments->complete;
        const bool listsAlpha = inputs.size() == (arguments.find("dora") ? 5 : 4);
        add(draft, scaleFault(*module, arguments, listsAlpha ? inputs[3] : nullptr));
        add(draft, magnitudeFault(*module, arguments, inputs.back()));
        if (const auto strength = m_strengths.find(module);
            strength != m_strengths.end() && arguments.at("strength") != Value(strength->second))
            add(draft,
                fmt::format("needs `strength: {}`, as the recipe's `strengths` has it", strength->second));
        m_alphas.insert(module->alpha.tensor.get());
        // A base from another library may well be the other way round.
        const auto known = m_isTransposed.find({inputs[0], inputs[1]});
        if (known != m_isTransposed.end() && known->second != arguments.at("fan_in_fan_out").asBool())
            add(draft,
                fmt::format("needs `fan_in_fan_out: {}` for this adapter and its base", known->second));
    }

    const Recipe &m_recipe;
    const Rooted &m_source;
    std::unordered_multimap<const Tensor *, const AdaptedModule *> m_byUp;
    /// Of those for which the recipe states another than one.
    std::unordered_map<const AdaptedModule *, double> m_strengths;
    /// By base and A.
    std::map<std::pair<const Tensor *, const Tensor *>, bool> m_isTransposed;
    std::unordered_set<const Tensor *> m_alphas;
    /// By rule and fault.
    std::map<std::pair<int, std::string>, std::vector<std::string>> m_faults;
};

} // namespace

std::unordered_set<const Tensor *> checkMergeRules(const PlanRequest &request, const Mapping &mapping,
                                                   Plan &plan)
{
    RuleCheck rules(request, plan);
    for (const Draft &draft : mapping.drafts)
        rules.check(draft);
    rules.report(plan.diagnostics);
    return rules.alphas();
}

} // namespace tensorgraft
