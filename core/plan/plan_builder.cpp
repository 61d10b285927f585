#include "core/plan/plan_builder.h"

#include "core/ops/rounded.h"
#include "core/ops/twin_check.h"
#include "core/plan/diagnostics.h"
#include "core/tensor/cast.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

using Severity = Diagnostic::Severity;
using Origin = PlannedTensor::Origin;

/// Flax and NumPy may hold a learnt scalar, such as a temperature, as a plain value. Scores are float64.
bool isLearntScalar(const Item &item)
{
    return item.node->typeName == "numpy.float32" || item.node->typeName == "numpy.float16";
}

class PlanBuilder {
public:
    PlanBuilder(const Recipe &recipe, const AskedDType &floatingDType, Plan &plan, const Context &context)
        : m_recipe(recipe), m_floatingDType(floatingDType), m_plan(plan), m_context(context)
    {
    }

    void build(Mapping &mapping, const std::vector<const Item *> &firstSources)
    {
        // Items of one checkpoint lie in one array, so their addresses give the file's order.
        std::vector<std::pair<const Item *, Draft *>> ordered;
        for (Draft &draft : mapping.drafts) {
            m_context.throwIfStopped();
            const Item *item =
                m_plan.target ? m_plan.target->find(draft.key) : firstSources[&draft - mapping.drafts.data()];
            ordered.emplace_back(item, &draft);
        }
        // Those without an item come last.
        std::ranges::sort(ordered, {}, [](const auto &entry) {
            return std::pair(reinterpret_cast<std::uintptr_t>(entry.first) - 1, entry.second);
        });
        m_plan.tensors.reserve(ordered.size());
        m_plan.positions = KeyIndex(ordered.size());
        for (const auto &[item, draft] : ordered)
            add(*draft, firstSources[draft - mapping.drafts.data()],
                m_plan.target && item ? item->tensor() : nullptr);

        m_plan.values = std::move(mapping.values);
        std::ranges::stable_sort(m_plan.values, std::less(), &std::pair<std::string, const Item *>::second);
        if (m_plan.target) {
            checkTarget();
            checkValues(mapping);
        }
        summariseAll();
    }

private:
    void report(Severity severity, std::string kind, const Draft &draft, const std::string &cause)
    {
        m_plan.diagnostics.push_back({severity, std::move(kind), draft.key + ": " + cause, draft.key,
                                      draft.sources.empty() ? "" : draft.sources[0], draft.rule,
                                      draft.rule < 0 ? 0 : m_recipe.rules[draft.rule].line});
    }

    void add(Draft &draft, const Item *firstSource, const TensorPtr &wanted)
    {
        m_context.throwIfStopped();
        const PlannedTensor *earlier =
            m_plan.positions.add(draft.key, m_plan.tensors.size(), m_plan.tensors, &PlannedTensor::key);
        std::string expression = draft.flow.description();
        if (draft.sources.empty() && draft.origin != Origin::Rule)
            expression.insert(0, "the target's ");
        if (earlier) {
            report(Severity::Problem, "two_writers", draft,
                   fmt::format("it is written twice, from {} and from {}", earlier->expression, expression));
            return;
        }
        if (m_plan.target && !wanted)
            report(Severity::Problem, "not_in_target", draft, "the target has no such tensor");
        const TensorPtr made = draft.flow.tensor;
        const TensorPtr settled = made ? withFinalDType(draft, wanted) : nullptr;
        if (made && wanted && made->shape() != wanted->shape()) {
            report(Severity::Problem, "shape", draft,
                   fmt::format("the target needs {}, but {} gives {}", formatShape(wanted->shape()),
                               draft.origin == Origin::Copied ? "the source" : expression,
                               formatShape(made->shape())));
        }
        if (made && !made->hasData() && made->dtype() != DType::Opaque) {
            report(Severity::Problem, "no_data", draft,
                   draft.sources.empty() ? "it cannot be kept, since the target has its shape and no values"
                                         : "the source has its shape and no values");
        }
        m_plan.tensors.push_back({std::move(draft.key), draft.origin, draft.rule, std::move(draft.sources),
                                  std::move(expression), settled, made, firstSource});
    }

    TensorPtr withFinalDType(const Draft &draft, const TensorPtr &wanted)
    {
        const TensorPtr &made = draft.flow.tensor;
        const bool isStated = draft.flow.madeBy && draft.flow.passedThrough("cast");
        const std::optional<DType> floatingDType = m_floatingDType(draft);
        const bool isAskedFor = !isStated && floatingDType && isFloating(made->dtype());
        const DType dtype = isAskedFor            ? *floatingDType
                            : !isStated && wanted ? wanted->dtype()
                                                  : made->dtype();
        if (dtype == made->dtype())
            return made;
        try {
            if (isFloating(dtype) != isFloating(made->dtype()) &&
                (isFloating(made->dtype()) || bitsOf(made->dtype()) == 8)) {
                // Eight-bit integers are nearly always quantised weights, which a cast does not decode.
                throw Error(
                    fmt::format("the target is {} and the source {}; add a `cast` if that is really meant",
                                dtypeName(dtype), dtypeName(made->dtype())));
            }
            if (!isAskedFor)
                m_castForTarget[{made->dtype(), dtype}].push_back(draft.key);
            // One cast for each tensor, so that ties stay.
            TensorPtr &result = m_casts[{made.get(), dtype}];
            result = result ? result : cast(unrounded(made), dtype);
            return result;
        } catch (const Error &error) {
            report(Severity::Problem, "dtype", draft, error.what());
            return made;
        }
    }

    void checkTarget()
    {
        const bool rulesRan = !failsRequirement(m_plan.diagnostics);
        std::unordered_map<const Tensor *, const PlannedTensor *> ties;
        const bool isTied = hasTies(*m_plan.target);
        for (const Item *item : m_plan.target->items()) {
            m_context.throwIfStopped();
            if (!item->isTensor())
                continue;
            const std::string_view key = m_plan.target->keyOf(*item);
            const PlannedTensor *planned = m_plan.find(key);
            if (!planned) {
                m_plan.missing.emplace_back(key);
                if (rulesRan)
                    m_plan.diagnostics.push_back({Severity::Problem, "unfilled",
                                                  fmt::format("{}: nothing fills this {} of the target", key,
                                                              describe(*item->tensor())),
                                                  std::string(key)});
            } else if (isTied) {
                checkTie(m_plan.tensors[planned - m_plan.tensors.data()],
                         *ties.try_emplace(item->tensor().get(), planned).first->second);
            }
        }
    }

    /// Two equal copies are what saving a tied model usually gives, and only their values tell.
    void checkTie(PlannedTensor &planned, const PlannedTensor &twin)
    {
        if (!planned.tensor || !twin.tensor || planned.tensor == twin.tensor)
            return;
        Diagnostic problem{
            Severity::Problem, "untied",
            fmt::format("{}: the target ties it to {}, but they are filled with different values, "
                        "of which the model would keep only one; drop one of their sources, or use a target "
                        "that does not tie them",
                        planned.key, twin.key),
            planned.key};
        if (areComparable(*planned.tensor, *twin.tensor))
            planned.tensor = checkingTwins(planned.tensor, planned.tensor, twin.tensor, std::move(problem));
        else if (planned.tensor->dtype() != twin.tensor->dtype())
            m_plan.diagnostics.push_back(std::move(problem));
    }

    /// A NumPy scalar or a module's extra state may be as much a part of the model as a tensor.
    void checkValues(const Mapping &mapping)
    {
        std::unordered_set<const Item *> used;
        std::erase_if(m_plan.values, [&](const auto &value) {
            const Item *place = m_plan.target->find(value.first);
            const bool fits = place && !place->isTensor();
            if (fits)
                used.insert({place, value.second});
            return !fits;
        });
        const auto list = [&](const Rooted &side, const auto &isWanted) {
            std::vector<std::string> keys;
            for (const Item *item : side.items()) {
                m_context.throwIfStopped();
                if (!item->isTensor() && isWanted(*item) && !used.contains(item) &&
                    !mapping.dropped.contains(item) && plainValue(*item->node) != Value(Value::Map()))
                    keys.emplace_back(side.keyOf(*item));
            }
            return keys;
        };
        Diagnostics &diagnostics = m_plan.diagnostics;
        summarise(diagnostics, Severity::Problem, "unused", list(m_plan.source, isLearntScalar),
                  "NumPy scalar", "of the source would be lost",
                  "; give each a place with a rule, or leave it out with `drop`");
        summarise(diagnostics, Severity::Warning, "unused", list(m_plan.source, std::not_fn(isLearntScalar)),
                  "plain value", "of the source not used");
        summarise(diagnostics, Severity::Note, "kept",
                  list(*m_plan.target, [](const Item &) { return true; }), "plain value",
                  "kept from the target");
    }

    void summariseAll()
    {
        std::map<Origin, std::vector<std::string>> byOrigin;
        for (const PlannedTensor &tensor : m_plan.tensors) {
            if (tensor.sources.empty())
                byOrigin[tensor.origin].push_back(tensor.key);
        }
        const auto note = [&](std::string kind, const std::vector<std::string> &keys, std::string_view what) {
            summarise(m_plan.diagnostics, Severity::Note, std::move(kind), keys, "tensor", what);
        };
        note("kept", byOrigin[Origin::Kept], "kept from the target");
        note("initialised", byOrigin[Origin::Initialised], "made afresh");
        for (const auto &[dtypes, keys] : m_castForTarget) {
            note("cast", keys,
                 fmt::format("cast from {} to the target's {}", dtypeName(dtypes.first),
                             dtypeName(dtypes.second)));
        }
    }

    const Recipe &m_recipe;
    const AskedDType &m_floatingDType;
    Plan &m_plan;
    const Context &m_context;
    std::map<std::pair<const Tensor *, DType>, TensorPtr> m_casts;
    std::map<std::pair<DType, DType>, std::vector<std::string>> m_castForTarget;
};

} // namespace

void buildOutputs(Mapping &mapping, const std::vector<const Item *> &firstSources, const Recipe &recipe,
                  const AskedDType &floatingDType, Plan &plan, const Context &context)
{
    PlanBuilder(recipe, floatingDType, plan, context).build(mapping, firstSources);
}

} // namespace tensorgraft
