#pragma once

#include "core/model/config/layer_tree.h"
#include "core/recipe/recipe.h"

namespace tensorgraft::jobs {

/// The rules for what --drop-layers was given, such as `22:26` or `encoder=0,decoder=2:`. `prefix` starts
/// each key. Throws Error.
std::vector<Rule> rulesToDropLayers(const std::string &text, const std::vector<config::LayerList> &lists,
                                    const std::string &prefix);

} // namespace tensorgraft::jobs
