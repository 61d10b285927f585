#pragma once

#include "core/diff/mend.h"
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
/// `known` is the request's plan, if there is one already.
Recipe changeTensors(const PlanRequest &request, const std::vector<TensorChange> &changes,
                     const Plan *known = nullptr);

/// Makes `results` of `keys`, which must still be as the source has them, with an op that joins or splits.
/// Keys in the order of the alphabet are joined in their usual order instead.
Recipe addJoinOrSplit(const PlanRequest &request, const std::vector<std::string> &keys, const OpStep &step,
                      const std::vector<std::string> &results);

/// What `diff` found would make the output equal its target.
Recipe applyMends(const PlanRequest &request, const Mends &mends);

/// Leaves source tensors and values out, with all that is made of them.
Recipe dropSources(const PlanRequest &request, const std::vector<std::string> &sourceKeys);

/// `value` as a recipe must write it, so that no text in it is read as a placeholder.
Value asLiteral(const Value &value);

} // namespace tensorgraft
