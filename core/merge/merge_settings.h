#pragma once

#include "core/plan/plan.h"

// A merge of whole models, as a form has it. The recipe that it gives records it in a comment, so that the
// form can be filled in again, and so that whoever runs the recipe checks the models as `merge` does.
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

/// What a recipe's settings come to on its sources.
struct RecordedMerge {
    MergeSettings settings;
    /// Whether the rules are still those that the settings give.
    bool isIntact = false;
    /// The words of the `merge` command that writes the same bytes, without its output; empty if there is
    /// none.
    std::vector<std::string> command;
    /// The lists that curves run along: how many layers each has, by the start of its keys in the output.
    std::vector<std::pair<std::string, std::int64_t>> lists;
    /// What the merge itself has put into the recipe's output, as against the user.
    Recipe::Output written;
    Diagnostics found;

    /// The layer of an output key, and how many its list has; empty for a key in none.
    std::optional<std::pair<std::int64_t, std::int64_t>> layerOf(std::string_view key) const;
};

/// The prefix of a model's keys in the recipe.
std::string prefixOfModel(std::size_t position);

/// The names of those that can merge so many.
std::vector<std::string> methodsFor(std::size_t models);

/// With exactly the parameters that the method has for so many models, at their usual values where they are
/// new. A method that cannot merge so many gives way to the first.
MergeSettings fittedTo(MergeSettings settings, std::size_t models);

/// Empty for a recipe that records none. Throws RecipeError when they are damaged, or not for so many models.
std::optional<MergeSettings> settingsIn(const Recipe &recipe, std::size_t models);

/// The recipe that merges the request's sources. It keeps what the request's recipe says of roots, the seed,
/// allowed problems and the output; `former` is the `written` of the merge that it records. Throws Error.
Recipe recipeFor(const MergeSettings &settings, const PlanRequest &request,
                 const Recipe::Output &former = {});

/// Empty unless the request has several models and its recipe records a merge. Throws Error.
std::optional<RecordedMerge> checkRecordedMerge(const PlanRequest &request);

/// Puts what writing a merge's recipe has found before the diagnostics of its plan, less those that only
/// follow from it or do not concern a merge.
void addFindings(Diagnostics &planned, const Diagnostics &found);

} // namespace tensorgraft::merging
