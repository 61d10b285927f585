#pragma once

#include "core/plan/plan.h"

namespace tensorgraft::gguf {

/// The built-in recipe for a config's `model_type`. Throws Error, with the known ones, for any other.
Recipe recipeToGguf(const std::string &modelType);
/// The same for a file's `general.architecture`.
Recipe recipeFromGguf(const std::string &architecture);

/// Plans with one of those. The user did not give the recipe, so the diagnostics do not point into it.
Plan planBuiltIn(const PlanRequest &request, const Context &context);

} // namespace tensorgraft::gguf
