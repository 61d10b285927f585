#include "core/ops/element_wise.h"
#include "core/ops/merging/blends.h"
#include "core/ops/merging/task_vectors.h"
#include "core/ops/op.h"
#include "core/ops/rounded.h"
#include "core/ops/twin_check.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <cmath>
#include <numeric>

namespace tensorgraft {
namespace {

using merging::MergeMethod;
using merging::Pruning;

/// The arguments, with the method's defaults.
class MethodArguments {
public:
    MethodArguments(const OpCall &call, const MergeMethod &method) : m_call(call), m_method(method)
    {
        for (const Field &field : call.arguments.asMap()) {
            if (field.name != "method" && !method.find(field.name))
                throw Error(fmt::format("{} takes no '{}'", method.name, field.name));
        }
    }

    bool flag(std::string_view name) const { return m_method.find(name) && valueOf(name).asBool(); }
    double number(std::string_view name) const { return numberIn(valueOf(name), name); }

    /// One for each model but the base; `absent` for a method without that parameter.
    std::vector<double> numbers(std::string_view name, double absent = 0) const
    {
        const std::size_t count = m_call.inputs.size() - (m_method.hasBase ? 1 : 0);
        const Value given = m_method.find(name) ? valueOf(name) : Value(absent);
        if (given.isList() && given.asList().size() != count)
            throw Error(fmt::format("'{}' lists {} numbers, and needs {}: one for each model{}", name,
                                    given.asList().size(), count, m_method.hasBase ? " after the base" : ""));
        std::vector<double> all;
        for (const Value &one : given.isList() ? given.asList() : Value::List(count, given))
            all.push_back(numberIn(one, name));
        return all;
    }

private:
    const Value &valueOf(std::string_view name) const
    {
        const Value &fallback = m_method.find(name)->fallback;
        return m_call.has(name) || fallback.isNull() ? m_call.argument(name) : fallback;
    }

    static double numberIn(const Value &value, std::string_view name)
    {
        if (!value.isNumber() || !std::isfinite(static_cast<float>(value.asNumber())))
            throw Error(fmt::format("'{}' must be a finite number, and is {}", name, describe(value)));
        return value.asNumber();
    }

    const OpCall &m_call;
    const MergeMethod &m_method;
};

TensorPtr linear(const Tensors &models, const MethodArguments &given)
{
    std::vector<double> weights = given.numbers("weight");
    const double sum = given.flag("normalize") ? std::accumulate(weights.begin(), weights.end(), 0.0) : 1;
    if (std::abs(sum) < 1e-8)
        throw Error("the weights add up to zero, and so cannot be normalised");
    for (double &weight : weights)
        weight /= sum;
    return merging::weightedSum(models, weights);
}

TensorPtr tasks(const OpCall &call, const MergeMethod &method, const MethodArguments &given)
{
    merging::TaskMerge how{.pruning = method.pruning,
                           .electsSigns = method.electsSigns,
                           .normalize = given.flag("normalize"),
                           .rescale = given.flag("rescale"),
                           .lambda = given.number("lambda"),
                           .stream = XXH64(call.key.data(), call.key.size(), call.seed)};
    const std::vector<double> densities = given.numbers("density", 1);
    const std::vector<double> epsilons = given.numbers("epsilon");
    for (const double weight : given.numbers("weight")) {
        const double density = densities[how.vectors.size()];
        const double epsilon = epsilons[how.vectors.size()];
        if (density < 0 || density > 1)
            throw Error(fmt::format("'density' is a share from 0 to 1, and is {}", density));
        if (density > 0 && density < 1 && std::abs(epsilon) >= std::min(density, 1 - density))
            throw Error(fmt::format("a 'density' of {} with an 'epsilon' of {} gives chances that are not "
                                    "between 0 and 1",
                                    density, epsilon));
        how.vectors.push_back({weight, density, epsilon});
    }
    return merging::withTaskVectors(call.inputs, std::move(how));
}

TensorPtr agreed(const Tensors &models)
{
    TensorPtr result = models[0];
    for (const TensorPtr &other : std::span(models).subspan(1)) {
        if (!areComparable(*models[0], *other))
            throw Error(fmt::format("{} and {} cannot be merged", describe(*models[0]), describe(*other)));
        result = checkingTwins(result, models[0], other,
                               {Diagnostic::Severity::Problem, "untied",
                                "the models differ in this tensor, which is not floating and so cannot be "
                                "merged; the first's would be taken"});
    }
    return result;
}

Tensors apply(const OpCall &call)
{
    const MergeMethod &method = merging::methodNamed(call.text("method"));
    const MethodArguments given(call, method);
    const Tensors &models = call.inputs;
    method.checkCount(models.size());
    for (const TensorPtr &model : models) {
        if (model->shape() != models[0]->shape())
            throw Error(fmt::format("the models' shapes differ: {} and {}", formatShape(models[0]->shape()),
                                    formatShape(model->shape())));
    }
    if (!isFloating(models[0]->dtype()))
        return {agreed(models)};

    const TensorPtr result =
        method.name == "linear"        ? linear(models, given)
        : method.name == "slerp"       ? merging::slerp(models[0], models[1], given.number("t"))
        : method.name == "model_stock" ? merging::modelStock(models, given.flag("filter_wise"))
                                       : tasks(call, method, given);
    const DType first = models[0]->dtype();
    return {std::ranges::count(models, first, &Tensor::dtype) == std::ssize(models) ? rounded(result, first)
                                                                                    : result};
}

} // namespace

Op mergeOp()
{
    using enum OpArgument::Type;
    std::vector<std::string> methods = merging::methodNames();
    // It takes one model, and is a move.
    std::erase(methods, "passthrough");
    return {
        .name = "merge",
        .group = Op::Group::Arithmetic,
        .arity = Op::Arity::Join,
        .description =
            "Merges the same tensor of several models. The [methods and their "
            "defaults](language-models.md#merging) "
            "are mergekit's, and all but `linear` take the first tensor as the base. "
            "Tensors of different dtypes give float32, and those that are not floating must be equal. "
            "Random draws follow from the recipe's `seed` and the key.",
        .arguments = {{"method", Text, "How to merge.", {}, true, methods},
                      {"weight", Any, "A number, or a list with one for each model but the base."},
                      {"density", Any, "The share of each model's changes that is kept; likewise."},
                      {"epsilon", Any,
                       "For DELLA: how far the chance of a change may lie from the density; likewise."},
                      {"t", Number, "For `slerp`: 0 gives the base, and 1 the other."},
                      {"normalize", Boolean, "Divides by the sum of the weights."},
                      {"rescale", Boolean, "Scales the changes that are kept to the L1 norm that all had."},
                      {"lambda", Number, "A factor for the merged change."},
                      {"filter_wise", Boolean, "For `model_stock`: measures an angle for each row."}},
        .example = {{{8, 4}, {8, 4}, {8, 4}},
                    "merge: {method: ties, weight: [1, 0.5], density: 0.2}",
                    {{8, 4}}},
        .apply = apply,
    };
}

} // namespace tensorgraft
