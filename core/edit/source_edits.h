#pragma once

#include "core/merge/merge_patch.h"

// A base with adapters, or several models: what is among the sources, and the recipe that merges them. Each
// edit throws Error, with what to tell the user, where it cannot be done. One that writes a merge's
// rules throws OwnRules where that would cost rules of the user's, and succeeds after withoutRules().
namespace tensorgraft {

/// Whether it is an adapter without its base.
bool isAdapter(const PlanSource &source);
/// Whether the sources after the first are models, and not adapters.
bool areModels(const std::vector<PlanSource> &sources);
/// The first source with those that follow it, under the prefixes that the recipe knows them by.
std::vector<PlanSource> joinedSources(const PlanSource &first, const std::vector<PlanSource> &added);

/// Merges an adapter at that strength, or a model with the others. A recipe that awaits it stays as it is.
PlanRequest addSource(PlanRequest request, const PlanSource &added, merging::MergeWriter &writer,
                      double strength = 1);
/// `position` counts the first source, which cannot be removed.
PlanRequest removeSource(PlanRequest request, std::size_t position, merging::MergeWriter &writer);

/// One for each adapter.
std::vector<double> strengthsOf(const PlanRequest &request);
Recipe setStrength(const PlanRequest &request, std::size_t adapter, double strength);
/// The words of the `lora merge` that writes the same bytes, without its output; empty when there is none.
std::vector<std::string> loraCommandFor(const PlanRequest &request);

/// Writes the rules anew, from the recipe's settings as `change` leaves them.
Recipe changeMerge(const PlanRequest &request, const std::function<void(merging::MergeSettings &)> &change,
                   merging::MergeWriter &writer);
Recipe setMergeMethod(const PlanRequest &request, const std::string &method, merging::MergeWriter &writer);
Recipe setMergeParameter(const PlanRequest &request, merging::MergeParameter parameter,
                         merging::MergeWriter &writer);

/// An empty name leaves the dtypes unchanged. The rules of a merge follow, as they do `merge --dtype`.
Recipe setOutputDType(const PlanRequest &request, const std::string &name, merging::MergeWriter &writer);

} // namespace tensorgraft
