#pragma once

#include <array>
#include <string_view>

// What the planner's scopes offer to expressions, so that the parser can reject anything else.
namespace tensorgraft {

constexpr std::array<std::string_view, 1> recipeNames = {"config"};
constexpr std::array<std::string_view, 6> ruleNames = {"source",  "sources", "target",
                                                       "targets", "input",   "part"};
constexpr std::array<std::string_view, 11> checkpointFunctions = {
    "shape",        "rank",       "dtype",        "has_source",  "count", "keys",
    "target_shape", "has_target", "count_target", "target_keys", "given"};

} // namespace tensorgraft
