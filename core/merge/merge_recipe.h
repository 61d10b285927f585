#pragma once

#include "core/merge/merge_config.h"
#include "core/merge/merged_weight.h"

namespace tensorgraft::merging {

/// All of a merge that its parameters do not decide: which weights meet, the tokenizer, and the checks of the
/// models.
class MergeDraft {
public:
    /// There is one member for each of the config's models, and they outlive the draft. Throws Error for a
    /// config that does not fit them.
    MergeDraft(const MergeConfig &config, const Members &members);

    /// The ordinary recipe that does the merge, on the members' sources. `config` is the draft's, but for its
    /// parameters. Throws Error.
    Recipe recipe(const MergeConfig &config, std::int64_t seed, Diagnostics &diagnostics) const;

private:
    const Members &m_members;
    /// Without its rules.
    Recipe m_start;
    Diagnostics m_found;
    std::vector<MergedWeight> m_weights;
};

/// The `description` of a merge's recipe.
std::string descriptionOf(std::string_view method, std::int64_t models);
/// Whether it has a name that a merge gives to what its rules need.
bool isMergesLet(const Setting &let);
/// Cuts the comment that lists a merge's sources out of a recipe's text, and returns it.
std::string takeSourceList(std::string &text);

} // namespace tensorgraft::merging
