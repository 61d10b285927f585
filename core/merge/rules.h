#pragma once

#include "core/merge/merge_config.h"
#include "core/merge/merged_weight.h"

namespace tensorgraft::merging {

/// Rules for just these weights, with the config's parameters and with patterns for the layers, and then
/// those that drop the members' other keys. Throws Error for a parameter that is required and has no value.
void addRules(const std::vector<MergedWeight> &weights, const MergeConfig &config, const Members &members,
              Recipe &recipe, Diagnostics &diagnostics);

/// Whether addRules() gives a `let` such a name.
bool namesListOfRules(std::string_view let);

} // namespace tensorgraft::merging
