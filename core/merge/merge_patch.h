#pragma once

#include "core/merge/recorded_merge.h"

// Puts a form's merge into a recipe, or takes it out. The merge owns the rules, with their lets, `unmatched`
// and `output.tokens`, and what its record lists. All else is the user's and stays, comments too.
namespace tensorgraft::merging {

/// The recipe has rules that no merge has written, where a merge's are to go.
class OwnRules : public Error {
public:
    explicit OwnRules(std::vector<std::string> parts);

    /// Each rule or setting that would be lost, in a few words.
    const std::vector<std::string> &parts() const { return m_parts; }

private:
    std::vector<std::string> m_parts;
};

/// Throws OwnRules. The request has the sources that its recipe was written for.
void requireNoOwnRules(const PlanRequest &request, MergeWriter &writer);
/// Without all that a merge owns. For one who has agreed to lose it.
Recipe withoutRules(Recipe recipe);

/// The request's recipe, merging its sources in place of whatever rules it has. Throws Error.
Recipe withMerge(const MergeSettings &settings, const PlanRequest &request, MergeWriter &writer);
/// Likewise, with no rules at all.
Recipe withoutMerge(Recipe recipe);

} // namespace tensorgraft::merging
