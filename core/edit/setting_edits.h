#pragma once

#include "core/recipe/recipe.h"

// What editing a config or the metadata does to a recipe.
namespace tensorgraft {

enum class SettingKind { OfConfig, OfMetadata };

/// `name` is as `output.config` or `output.metadata` has it. Null removes the field from the output.
Recipe changeSetting(const Recipe &recipe, SettingKind kind, const std::string &name, const Value &value);
/// Writes null into a config's field. A library takes its default for an absent one, which need not be null.
Recipe setToNull(const Recipe &recipe, const std::string &name);
/// Takes back what the recipe says of that field, and of those inside it.
Recipe revertSetting(const Recipe &recipe, SettingKind kind, const std::string &name);
/// Whether the recipe itself sets that field, or one inside it.
bool statesSetting(const Recipe &recipe, SettingKind kind, const std::string &name);

/// What was typed in place of `old`: text stays text, and anything else is YAML. Throws Error where a slip
/// would turn a number, a flag or a list into text or into nothing.
Value retyped(const Value &old, const std::string &typed);

/// False for one that at most chooses a root, and so holds no work that could be lost.
bool holdsEdits(const Recipe &recipe);

} // namespace tensorgraft
