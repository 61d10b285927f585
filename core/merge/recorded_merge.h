#pragma once

#include "core/merge/merge_writer.h"

// The recipe of a form's merge records its settings in a comment, so that the form can be filled in again,
// and so that whoever runs the recipe checks the models as `merge` does.
namespace tensorgraft::merging {

/// What the comment says of the recipe around it.
struct Record {
    /// As recordOf() gives them.
    Value settings;
    /// Of the rules as they were written.
    std::string digest;
    /// What the merge, and not the user, has put into `output`: the files that it leaves out, and a dtype or
    /// null.
    std::vector<std::string> leaves;
    Value dtype;
    int line = 0;
};

/// Empty for a recipe that records no merge. Throws RecipeError for a damaged record.
std::optional<Record> recordIn(const Recipe &recipe);
/// With its line's end.
std::string commentFor(const Record &record);
std::string withoutRecord(std::string text);

/// Of all that depends on the settings and on the models' keys and tokens.
std::string digestOf(const Recipe &recipe);

/// Empty for a recipe that records none. Throws RecipeError when they are damaged, or not for so many models.
std::optional<MergeSettings> settingsIn(const Recipe &recipe, std::size_t models);

/// What a recipe's settings come to on its sources.
struct RecordedMerge {
    MergeSettings settings;
    /// Whether the rules are still those that the settings give.
    bool isIntact = false;
    /// The words of the `merge` command that writes the same bytes, without its output; empty if there is
    /// none.
    std::vector<std::string> command;
    LayerCounts lists;
    Diagnostics found;

    /// The layer of an output key, and how many its list has; empty for a key in none.
    std::optional<std::pair<std::int64_t, std::int64_t>> layerOf(std::string_view key) const;
};

/// Empty unless the request has several models and its recipe records a merge. Throws Error.
std::optional<RecordedMerge> checkRecordedMerge(const PlanRequest &request, MergeWriter &writer);

/// Puts what writing a merge's recipe has found before the diagnostics of its plan, less the kinds that only
/// follow from it or do not concern a merge.
void addFindings(Diagnostics &planned, const Diagnostics &found);

} // namespace tensorgraft::merging
