#include "core/edit/setting_edits.h"

#include "core/base/text.h"
#include "core/edit/tensor_edits.h"
#include "core/recipe/edit_recipe.h"

namespace tensorgraft {
namespace {

std::vector<std::string> pathOf(SettingKind kind, const std::string &name)
{
    return {"output", kind == SettingKind::OfConfig ? "config" : "metadata", name};
}

std::vector<std::string> statedNames(const Recipe &recipe, SettingKind kind, const std::string &name)
{
    const bool isConfig = kind == SettingKind::OfConfig;
    std::vector<std::string> names;
    for (const Setting &setting : isConfig ? recipe.output.config : recipe.output.metadata) {
        if (setting.name == name || (isConfig && setting.name.starts_with(name + '.')))
            names.push_back(setting.name);
    }
    return names;
}

} // namespace

Recipe changeSetting(const Recipe &recipe, SettingKind kind, const std::string &name, const Value &value)
{
    // At the end, where it overrules what the recipe says of the map around it.
    return setField(revertSetting(recipe, kind, name), pathOf(kind, name), asLiteral(value));
}

Recipe setToNull(const Recipe &recipe, const std::string &name)
{
    const SettingKind kind = SettingKind::OfConfig;
    return setField(revertSetting(recipe, kind, name), pathOf(kind, name + '.'), {});
}

Recipe revertSetting(const Recipe &recipe, SettingKind kind, const std::string &name)
{
    Recipe reverted = recipe;
    for (const std::string &stated : statedNames(recipe, kind, name))
        reverted = removeField(reverted, pathOf(kind, stated));
    return reverted;
}

bool statesSetting(const Recipe &recipe, SettingKind kind, const std::string &name)
{
    return !statedNames(recipe, kind, name).empty();
}

Value retyped(const Value &old, const std::string &typed)
{
    if (old.isText())
        return typed;
    const std::string text(trimmed(typed));
    if (text.empty())
        throw Error("no value was typed");
    Value value = parseYamlValue(text);
    if (value.isText() && !old.isNull() && text.front() != '"' && text.front() != '\'') {
        const char *kind = old.isBool() ? "true or false" : old.isNumber() ? "a number" : "a list or a map";
        throw Error("'" + text + "' is not " + kind + "; put it in quotes if it is meant as text");
    }
    // A library may insist on a float.
    return old.isReal() && value.isInteger() ? Value(value.asNumber()) : value;
}

bool holdsEdits(const Recipe &recipe)
{
    const Recipe::Output &output = recipe.output;
    return !recipe.rules.empty() || recipe.unmatched != Recipe::Unmatched::Copy || !recipe.params.empty() ||
           !recipe.lets.empty() || !output.dtype.value.isNull() || !output.root.value.isNull() ||
           !output.tokens.value.isNull() || !output.values.empty() || !output.metadata.empty() ||
           !output.files.empty() || !output.config.empty();
}

} // namespace tensorgraft
