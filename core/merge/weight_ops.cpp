#include "core/merge/weight_ops.h"

#include "core/merge/parameters.h"
#include "core/recipe/format_recipe.h"

namespace tensorgraft::merging {
namespace {

using Source = MergedWeight::Source;

/// All of a weight that decides its ops.
struct Treatment {
    std::size_t slice = 0;
    double depth = 0;
    std::size_t sources = 0;
    bool isBuffer = false;
    bool isFloating = false;
    bool isRounded = false;
    const OpStep *alignment = nullptr;
    std::vector<bool> filters;

    auto operator<=>(const Treatment &) const = default;
};

Treatment treatmentOf(const MergedWeight &weight, const MergeConfig &config,
                      const ParameterResolver &parameters)
{
    // As in mergekit, the models are rounded to `dtype` before their differences are taken.
    const auto isRounded = [&](const Source &from) {
        const DType dtype = from.weight->tensor->dtype();
        return isFloating(dtype) && dtype != config.dtype &&
               (config.dtype != DType::Float32 || dtype == DType::Float64);
    };
    Treatment treatment{weight.slice,
                        weight.depth,
                        weight.from.size(),
                        weight.isBuffer,
                        weight.from.size() > 1 || isFloating(weight.from[0].weight->tensor->dtype()),
                        config.dtype && std::ranges::any_of(weight.from, isRounded),
                        weight.alignment.get()};
    parameters.appendFilters(weight.to, treatment.filters);
    for (const Source &from : weight.from)
        parameters.appendFilters(from.weight->key, treatment.filters);
    return treatment;
}

OpStep castTo(DType dtype)
{
    return {"cast", Value::Map{{"dtype", dtypeName(dtype)}}};
}

/// What is left of a merge of one model; null for nothing.
const Value *factorIn(const Value &arguments)
{
    const bool isSum = arguments.at("method") == Value("linear") && arguments.find("normalize") &&
                       !arguments.at("normalize").asBool();
    return arguments.find(isSum ? "weight" : "scale");
}

Ops opsFor(const MergedWeight &weight, const Treatment &treatment, const MergeConfig &config,
           ParameterResolver &parameters)
{
    Ops ops;
    if (treatment.isBuffer)
        return ops;
    if (treatment.isRounded && config.dtype)
        ops.push_back(castTo(*config.dtype));
    if (treatment.alignment)
        ops.push_back(*treatment.alignment);
    if (const Slice &slice = config.slices.at(treatment.slice); treatment.sources == slice.sources.size()) {
        std::vector<std::string> keys;
        keys.reserve(weight.from.size());
        for (const Source &from : weight.from)
            keys.push_back(from.weight->key);
        const Value arguments = parameters.argumentsFor(slice, weight.to, keys, treatment.depth);
        if (treatment.sources > 1)
            ops.push_back({"merge", arguments});
        else if (const Value *factor = factorIn(arguments); factor && treatment.isFloating)
            ops.push_back({"scale", Value::Map{{"factor", *factor}}});
    }
    if (treatment.isRounded && config.outDtype && config.outDtype != config.dtype)
        ops.push_back(castTo(*config.outDtype));
    return ops;
}

} // namespace

WeightOps::WeightOps(const std::vector<MergedWeight> &weights, const MergeConfig &config,
                     Diagnostics &diagnostics)
{
    ParameterResolver parameters(config);
    std::map<Treatment, const Ops *> known;
    std::map<std::pair<Tensors, std::string>, std::size_t> loose;
    m_weights.reserve(weights.size());
    for (const MergedWeight &weight : weights) {
        const auto [treated, isNew] = known.try_emplace(treatmentOf(weight, config, parameters));
        if (isNew)
            treated->second = &m_ops.emplace_back(opsFor(weight, treated->first, config, parameters));
        if (weight.isInLayer()) {
            m_weights.push_back({&weight, treated->second});
            continue;
        }
        // Keys that are tied in every model stay so, which two random merges would not.
        Tensors tensors;
        for (const Source &from : weight.from)
            tensors.push_back(from.weight->tensor);
        const auto [twin, isFirst] = loose.try_emplace(
            {tensors, formatRule({.from = {"-"}, .ops = *treated->second})}, m_weights.size());
        if (isFirst)
            m_weights.push_back({&weight, treated->second});
        else
            m_weights[twin->second].tiedKeys.push_back(weight.to);
    }
    std::ranges::move(parameters.idleValues(), std::back_inserter(diagnostics));
}

} // namespace tensorgraft::merging
