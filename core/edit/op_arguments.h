#pragma once

#include "core/recipe/recipe.h"

namespace tensorgraft {

/// The step after the user has set the argument `changed`, which has the last word: a preset sets the
/// arguments that it stands for, and one of those that departs from the preset ends it.
OpStep withPresetSettled(OpStep step, std::string_view changed);

} // namespace tensorgraft
