#pragma once

#include "core/jobs/plan.h"

namespace tensorgraft::jobs {

/// One tensor of a merge of models, which can be made again without planning all the others.
struct MergedTensor {
    std::string key;
    /// The whole weights that it is made of, under their keys in the recipe.
    std::vector<std::pair<std::string, TensorPtr>> sources;
};

/// Lazy; null where that recipe does not make it of just those sources. Throws Error.
TensorPtr remade(const MergedTensor &tensor, const std::string &recipeText, const Context &context);

} // namespace tensorgraft::jobs
