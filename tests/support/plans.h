#pragma once

#include "core/base/text.h"
#include "core/engine/output_tree.h"
#include "core/plan/plan.h"
#include "core/tensor/stored.h"
#include "tests/support/tensors.h"

namespace tensorgraft::testing {

using Floats = std::vector<float>;
using Texts = std::vector<std::string>;

inline PlanRequest requestOf(const std::string &recipe, const NamedTensors &source,
                             const NamedTensors &target = {})
{
    return {parseRecipe("tensorgraft: 1\n" + recipe),
            {{checkpointOf(source)}},
            target.empty() ? nullptr : checkpointOf(target)};
}

inline Plan planOf(const std::string &recipe, const NamedTensors &source, const NamedTensors &target = {})
{
    return makePlan(requestOf(recipe, source, target));
}

inline Plan reversePlanOf(const std::string &recipe, const NamedTensors &converted,
                          const NamedTensors &original = {})
{
    PlanRequest request = requestOf(recipe, converted, original);
    request.reverse = true;
    return makePlan(request);
}

inline NamedTensors outputsOf(const Plan &plan)
{
    NamedTensors outputs;
    for (const PlannedTensor &planned : plan.tensors)
        outputs.emplace_back(planned.key, planned.tensor);
    return outputs;
}

inline std::string keysOf(const Plan &plan)
{
    Texts keys;
    for (const PlannedTensor &planned : plan.tensors)
        keys.push_back(planned.key);
    return joinText(keys, " ");
}

/// Of the problems and warnings.
inline std::string kindsOf(const Plan &plan)
{
    Texts kinds;
    for (const Diagnostic &diagnostic : plan.diagnostics) {
        if (diagnostic.severity != Diagnostic::Severity::Note)
            kinds.push_back(diagnostic.kind);
    }
    return joinText(kinds, " ");
}

inline Floats valuesAt(const Plan &plan, const std::string &key)
{
    return plan.find(key) && plan.find(key)->tensor ? valuesOf(plan.find(key)->tensor) : Floats();
}

inline TensorPtr shapeOnly(Shape shape, DType dtype = DType::Float32)
{
    return shapeOnlyTensor(dtype, std::move(shape), "the plan read tensor data");
}

inline NodePtr map(const std::vector<std::pair<std::string, NodePtr>> &entries)
{
    std::vector<Child> children;
    children.reserve(entries.size());
    for (const auto &[name, node] : entries)
        children.push_back({{name}, node});
    return mapNode(std::move(children));
}

inline CheckpointPtr nested(NodePtr tree)
{
    return std::make_shared<Checkpoint>(Contents{std::move(tree)});
}

/// What the plan would write to a flat format, stamp included.
inline CheckpointPtr writtenBy(const Plan &plan)
{
    Diagnostics none;
    return std::make_shared<Checkpoint>(assembleOutput(plan, false, none));
}

} // namespace tensorgraft::testing
