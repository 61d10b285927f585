#pragma once

#include <array>
#include <string_view>

// What the planner's scopes offer to expressions, so that the parser can reject anything else.
namespace tensorgraft {

// Limits that keep the cost of a recipe in proportion to its job.
constexpr std::size_t maxOpsInRule = 64;
/// In a `from` or a `to`.
constexpr std::size_t maxKeysInRule = 10'000;
constexpr std::size_t maxRenames = 1000;
/// Of params and lets together, and of different captures.
constexpr std::size_t maxNames = 1000;

constexpr std::array<std::string_view, 1> recipeNames = {"config"};
constexpr std::array<std::string_view, 6> ruleNames = {"source",  "sources", "target",
                                                       "targets", "input",   "part"};
constexpr std::array<std::string_view, 18> checkpointFunctions = {"shape",
                                                                  "rank",
                                                                  "dtype",
                                                                  "has_source",
                                                                  "count",
                                                                  "keys",
                                                                  "target_shape",
                                                                  "has_target",
                                                                  "count_target",
                                                                  "target_keys",
                                                                  "given",
                                                                  "keys_in_order",
                                                                  "target_keys_in_order",
                                                                  "value",
                                                                  "target_value",
                                                                  "metadata",
                                                                  "target_metadata",
                                                                  "reversing"};

} // namespace tensorgraft
