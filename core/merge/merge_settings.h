#pragma once

#include "core/merge/merge_config.h"
#include "core/plan/plan.h"

// A merge of whole models, as a form has it.
namespace tensorgraft::merging {

struct MergeParameter {
    std::string name;
    /// The position of the source that it is for; empty for one of the whole merge.
    std::optional<std::size_t> model;
    /// At even steps from the first layer to the last, or one value for all. A switch has 0 or 1.
    std::vector<double> curve;
    bool isSwitch = false;
    /// Whether only values from 0 to 1 make sense.
    bool isShare = false;

    bool operator==(const MergeParameter &other) const = default;
};

struct MergeSettings {
    std::string method = "linear";
    /// `base` or `union`. Empty asks that the tokenizers agree.
    std::string tokenizer;
    std::vector<MergeParameter> parameters;
};

/// The prefix of a model's keys in the recipe.
std::string prefixOfModel(std::size_t position);

/// The names of those that can merge so many.
std::vector<std::string> methodsFor(std::size_t models);

/// With exactly the parameters that the method has for so many models, at their usual values where they are
/// new. A method that cannot merge so many gives way to the first.
MergeSettings fittedTo(MergeSettings settings, std::size_t models);

/// As a map of plain values, and back. The second throws Error for one that is damaged, or not for so many
/// models.
Value recordOf(const MergeSettings &settings, std::size_t models);
MergeSettings settingsFrom(const Value &record, std::size_t models);

/// For the request's sources, in the dtype of its recipe. Throws Error.
MergeConfig configFor(const MergeSettings &settings, const PlanRequest &request);
/// The words of the `merge` command that has the same config, without its output; empty if there is none.
std::vector<std::string> commandFor(const MergeSettings &settings, const PlanRequest &request);

} // namespace tensorgraft::merging
