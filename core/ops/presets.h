#pragma once

#include "core/base/value.h"

namespace tensorgraft {

/// The name of the argument that stands for several others, in any op that has one.
constexpr std::string_view presetArgument = "preset";

/// The arguments that a preset of that op sets. Empty where there is no such preset.
Value::Map argumentsOfPreset(std::string_view op, std::string_view preset);

} // namespace tensorgraft
