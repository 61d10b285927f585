#include "core/plan/plan.h"

#include "core/base/text.h"
#include "core/ops/rounded.h"
#include "core/plan/mapping.h"
#include "core/plan/output_settings.h"
#include "core/plan/sources.h"
#include "core/tensor/cast.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

using Severity = Diagnostic::Severity;
using Origin = PlannedTensor::Origin;

/// The scale that a float8 weight must be multiplied by, under the names that libraries give it.
std::optional<std::string> scaleBeside(const Rooted &source, const std::string &key)
{
    const TensorPtr weight = source.findTensor(key);
    if (!weight || !isFloat8(weight->dtype()))
        return std::nullopt;
    const std::size_t leaf = key.find_last_of("./") + 1;
    const std::string parent = key.substr(0, leaf);
    for (const std::string &name :
         {key + "_scale", key + "_scale_inv", key + "_scales", key + ".scale", parent + "scale",
          parent + "scales", parent + "scale_" + key.substr(leaf)}) {
        if (name != key && source.findTensor(name))
            return name;
    }
    return std::nullopt;
}

struct SourceUse {
    ItemSet isRead;
    /// For each draft, the item of its first source, or null.
    std::vector<const Item *> firstOfDraft;
};

SourceUse sourceUseOf(const Mapping &mapping, const Rooted &source)
{
    SourceUse use{ItemSet(source)};
    use.firstOfDraft.reserve(mapping.drafts.size());
    for (const Draft &draft : mapping.drafts) {
        use.firstOfDraft.push_back(nullptr);
        for (const std::string &key : draft.sources) {
            const Item *item = source.find(key);
            use.isRead.insert(item);
            if (&key == draft.sources.data())
                use.firstOfDraft.back() = item;
        }
    }
    return use;
}

/// Turns a mapping into a plan: settles dtypes and order, and checks each output.
class PlanBuilder {
public:
    PlanBuilder(const Recipe &recipe, std::optional<DType> floatingDType, Plan &plan)
        : m_recipe(recipe), m_floatingDType(floatingDType), m_plan(plan)
    {
    }

    void build(Mapping &mapping, const SourceUse &use)
    {
        listUnused(mapping, use.isRead);
        m_sourceHasFloat8 = std::ranges::any_of(m_plan.source.items(), [](const Item *item) {
            return item->isTensor() && isFloat8(item->tensor()->dtype());
        });
        // Items of one checkpoint lie in one array, so their addresses give the file's order.
        std::vector<std::pair<std::uintptr_t, Draft *>> ordered;
        for (Draft &draft : mapping.drafts) {
            const Item *item = m_plan.target ? m_plan.target->find(draft.key)
                                             : use.firstOfDraft[&draft - mapping.drafts.data()];
            ordered.emplace_back(item ? reinterpret_cast<std::uintptr_t>(item) : UINTPTR_MAX, &draft);
        }
        std::ranges::sort(ordered);
        m_plan.tensors.reserve(ordered.size());
        m_plan.positions = KeyIndex(ordered.size());
        for (const auto &[position, draft] : ordered)
            add(*draft, use.firstOfDraft[draft - mapping.drafts.data()]);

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

    void listUnused(const Mapping &mapping, ItemSet used)
    {
        for (const Diagnostic &diagnostic : m_plan.diagnostics) {
            if (diagnostic.severity == Severity::Problem)
                used.insert(m_plan.source.find(diagnostic.sourceKey));
        }
        for (const Item &item : m_plan.source.checkpoint()->items()) {
            if (!m_plan.source.contains(item)) {
                if (m_plan.target || !m_plan.output.keepRest)
                    m_plan.leftOut.push_back(item.key);
            } else if (item.isTensor() && !used.contains(&item)) {
                (mapping.dropped.contains(&item) ? m_plan.dropped : m_plan.unused)
                    .emplace_back(m_plan.source.keyOf(item));
            }
        }
    }

    void add(Draft &draft, const Item *firstSource)
    {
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
        const TensorPtr wanted = m_plan.target ? m_plan.target->findTensor(draft.key) : nullptr;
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
        const bool isAskedFor = !isStated && m_floatingDType && isFloating(made->dtype());
        const DType dtype = isAskedFor            ? *m_floatingDType
                            : !isStated && wanted ? wanted->dtype()
                                                  : made->dtype();
        checkScales(draft, dtype);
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

    void checkScales(const Draft &draft, DType dtype)
    {
        if (m_plan.target && isFloat8(dtype) && dtype != draft.flow.tensor->dtype()) {
            if (const std::optional<std::string> scale = scaleBeside(*m_plan.target, draft.key)) {
                report(Severity::Problem, "scaled_float8", draft,
                       fmt::format("the target is float8 with the scale {} beside it, and a cast alone does "
                                   "not quantise",
                                   *scale));
            }
        }
        if (!m_sourceHasFloat8)
            return;
        for (const std::string &key : draft.sources) {
            const std::optional<std::string> scale = scaleBeside(m_plan.source, key);
            if (scale && dtype != m_plan.source.findTensor(key)->dtype() &&
                std::ranges::count(draft.sources, *scale) == 0) {
                report(Severity::Problem, "scaled_float8", draft,
                       fmt::format("{} is float8 with the scale {} beside it, so a cast alone gives wrong "
                                   "values; use `dequantize`",
                                   key, *scale));
                return;
            }
        }
    }

    void checkTarget()
    {
        const bool rulesRan = std::ranges::count(m_plan.diagnostics, "requirement", &Diagnostic::kind) == 0;
        std::unordered_map<const Tensor *, const PlannedTensor *> ties;
        for (const Item *item : m_plan.target->items()) {
            if (!item->isTensor())
                continue;
            const std::string key(m_plan.target->keyOf(*item));
            const PlannedTensor *planned = m_plan.find(key);
            if (!planned) {
                m_plan.missing.push_back(key);
                if (rulesRan)
                    m_plan.diagnostics.push_back({Severity::Problem, "unfilled",
                                                  fmt::format("{}: nothing fills this {} of the target", key,
                                                              describe(*item->tensor())),
                                                  key});
            } else if (const PlannedTensor *twin =
                           ties.try_emplace(item->tensor().get(), planned).first->second;
                       twin->tensor != planned->tensor) {
                m_plan.diagnostics.push_back(
                    {Severity::Warning, "untied",
                     fmt::format("{}: the target ties it to {}, but they are filled separately; a model that "
                                 "ties them will keep only one",
                                 key, twin->key),
                     key});
            }
        }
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
        const auto list = [&](const Rooted &side, std::string_view what, Severity severity,
                              std::string kind) {
            std::vector<std::string> keys;
            for (const Item *item : side.items()) {
                if (!item->isTensor() && !used.contains(item) && !mapping.dropped.contains(item) &&
                    plainValue(*item->node) != Value(Value::Map()))
                    keys.emplace_back(side.keyOf(*item));
            }
            summarise(severity, std::move(kind), keys, "plain value", std::string(what));
        };
        list(m_plan.source, "of the source not used", Severity::Warning, "unused");
        list(*m_plan.target, "kept from the target", Severity::Note, "kept");
    }

    void summarise(Severity severity, std::string kind, const std::vector<std::string> &keys,
                   std::string_view noun, const std::string &what)
    {
        if (!keys.empty())
            m_plan.diagnostics.push_back(
                {severity, std::move(kind),
                 fmt::format("{} {}: {}", counted(std::ssize(keys), noun), what, listSome(keys))});
    }

    void summariseAll()
    {
        std::map<Origin, std::vector<std::string>> byOrigin;
        for (const PlannedTensor &tensor : m_plan.tensors) {
            if (tensor.sources.empty())
                byOrigin[tensor.origin].push_back(tensor.key);
        }
        if (std::ranges::count(m_plan.diagnostics, "requirement", &Diagnostic::kind) == 0)
            summarise(Severity::Warning, "unused", m_plan.unused, "source tensor", "not used");
        summarise(Severity::Note, "dropped", m_plan.dropped, "source tensor", "dropped");
        summarise(Severity::Note, "kept", byOrigin[Origin::Kept], "tensor", "kept from the target");
        summarise(Severity::Note, "initialised", byOrigin[Origin::Initialised], "tensor", "made afresh");
        summarise(Severity::Note, "left_out", m_plan.leftOut, "key",
                  m_plan.source.root() == wholeFile
                      ? "outside the sources' roots left out"
                      : fmt::format("outside the root '{}' left out", m_plan.source.root()));
        for (const auto &[dtypes, keys] : m_castForTarget) {
            summarise(Severity::Note, "cast", keys, "tensor",
                      fmt::format("cast from {} to the target's {}", dtypeName(dtypes.first),
                                  dtypeName(dtypes.second)));
        }
        if (m_plan.tensors.empty() && !m_plan.hasProblems())
            m_plan.diagnostics.push_back({Severity::Warning, "empty", "the output has no tensors"});
        std::ranges::stable_sort(m_plan.diagnostics, {}, &Diagnostic::severity);
    }

    const Recipe &m_recipe;
    std::optional<DType> m_floatingDType;
    Plan &m_plan;
    bool m_sourceHasFloat8 = false;
    std::map<std::pair<const Tensor *, DType>, TensorPtr> m_casts;
    std::map<std::pair<DType, DType>, std::vector<std::string>> m_castForTarget;
};

} // namespace

void PlanRequest::setTarget(const PlanSource &opened)
{
    target = opened.checkpoint;
    if (reverse && !opened.config.isNull())
        sources.at(0).config = opened.config;
}

const PlannedTensor *Plan::find(std::string_view key) const
{
    return positions.find(key, tensors, &PlannedTensor::key);
}

Plan makePlan(const PlanRequest &request, const Context &context)
{
    context.throwIfStopped();
    const Recipe &recipe = request.recipe;
    // In reverse the source is an output, whose root depends on its format and so is detected.
    Plan plan = planWithSource(
        request.sources,
        wantedRoots(request.sourceRoot, request.reverse ? std::vector<std::string>() : recipe.sourceRoots));
    for (const PlanSource &source : request.sources)
        plan.inputs.push_back(source.checkpoint);
    if (request.target) {
        plan.target.emplace(
            request.target,
            wantedRoots(request.targetRoot, request.reverse ? recipe.sourceRoots : recipe.targetRoots));
        plan.inputs.push_back(request.target);
    }

    const Rooted *target = plan.target ? &*plan.target : nullptr;
    const Value &config = request.sources[0].config;
    const RecipeScope scope(recipe, request.params, &plan.source, target, config);
    Mapping mapping =
        request.reverse ? mapReverse(request, plan.source, target, config) : mapForward(recipe, scope);
    std::ranges::move(mapping.diagnostics, std::back_inserter(plan.diagnostics));
    plan.matchCounts = std::move(mapping.matchCounts);
    const SourceUse use = sourceUseOf(mapping, plan.source);
    const std::optional<DType> dtype = settleOutput(request, scope, use.isRead, plan);
    if (plan.output.keepRest && !plan.leftOut.empty())
        throw Error("what lies outside the roots cannot be kept when there are several sources");
    PlanBuilder(recipe, dtype, plan).build(mapping, use);
    return plan;
}

} // namespace tensorgraft
