#pragma once

#include "core/plan/plan.h"

// What editing tensors does to a recipe. These plan, so they belong on a worker.
namespace tensorgraft {

struct TensorChange {
    /// A key of the output, or of a source tensor that reaches none.
    std::string key;
    /// What it is called afterwards: none deletes it, and several are copies.
    std::vector<std::string> newKeys;
    /// To run after the ops that make it now.
    std::vector<OpStep> ops;
};

/// Changes those tensors and no others, with as few rules as it can. Throws Error when it cannot.
Recipe changeTensors(const PlanRequest &request, const std::vector<TensorChange> &changes);

/// Leaves source tensors and values out, with all that is made of them.
Recipe dropSources(const PlanRequest &request, const std::vector<std::string> &sourceKeys);

/// `value` as a recipe must write it, so that no text in it is read as a placeholder.
Value asLiteral(const Value &value);

} // namespace tensorgraft
