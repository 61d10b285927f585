#pragma once

#include "core/match/rules/match_result.h"
#include "core/plan/plan.h"

// The ways in which a doubtful suggestion could be meant, to look at before one is accepted.
namespace tensorgraft::jobs {

struct Reading {
    /// For people: what it changes in the suggested rule. Empty for that rule itself.
    std::string change;
    Rule rule;
    /// The target's key that it fills, and its first source.
    std::string key;
    std::string sourceKey;
    /// Lazy.
    TensorPtr tensor;
    TensorPtr source;
};

/// The suggestion itself, and then each alternative that fits, for the target's `key` where it fills that.
/// Plans, and reads no tensor data.
std::vector<Reading> readingsOf(const PlanRequest &request, const Suggestion &suggestion,
                                const std::string &key, const Context &context = {});

/// Adds the reading without its doubt, in the place of the suggested rule if the recipe has that.
Recipe acceptReading(const PlanRequest &request, const Suggestion &suggestion, const Reading &reading);

} // namespace tensorgraft::jobs
