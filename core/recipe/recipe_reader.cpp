#include "core/recipe/recipe_reader.h"

#include "core/base/text.h"
#include "core/recipe/functions.h"
#include "core/recipe/pattern.h"
#include "core/recipe/template.h"
#include "core/recipe/vocabulary.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft {
namespace {

using Kind = YamlNode::Kind;

std::string subjectOf(const YamlNode &node)
{
    return node.name.empty() ? "this entry" : fmt::format("'{}'", node.name);
}

} // namespace

void RecipeReader::at(int line, const std::function<void()> &action) const
{
    try {
        action();
    } catch (const RecipeError &) {
        throw;
    } catch (const Error &error) {
        fail(line, error.what());
    }
}

void RecipeReader::requireFields(const YamlNode &node, std::string_view what, const Names &allowed) const
{
    if (node.kind != Kind::Map && node.kind != Kind::Null) {
        fail(node.line,
             fmt::format("{} must be fields such as `{}: …`, with a space after the colon; found {}", what,
                         allowed.front(), describe(node.toValue())));
    }
    for (const YamlNode &field : node.children) {
        if (std::ranges::count(allowed, field.name) == 0) {
            requireClosedPlaceholders(node);
            fail(field.nameLine, fmt::format("{} has no field '{}'; the nearest is '{}'", what, field.name,
                                             nearestName(field.name, allowed)));
        }
    }
}

const std::vector<YamlNode> &RecipeReader::entries(const YamlNode *node, Kind kind) const
{
    static const std::vector<YamlNode> none;
    if (node && node->kind != kind && node->kind != Kind::Null) {
        fail(node->line, fmt::format("{} must be {}", subjectOf(*node),
                                     kind == Kind::List ? "a list, with a dash and a space before each entry"
                                                        : "a map of `name: value`"));
    }
    return node ? node->children : none;
}

std::string RecipeReader::text(const YamlNode *node) const
{
    if (node && node->kind != Kind::Scalar) {
        fail(node->line, node->kind == Kind::Null ? subjectOf(*node) + " is empty"
                                                  : fmt::format("{} must be text; found {}", subjectOf(*node),
                                                                describe(node->toValue())));
    }
    return node ? node->text : "";
}

RecipeReader::Names RecipeReader::texts(const YamlNode *node) const
{
    if (!node)
        return {};
    if (node->kind != Kind::List)
        return {text(node)};
    if (node->children.empty())
        fail(node->line, subjectOf(*node) + " is empty");
    Names all;
    for (const YamlNode &child : node->children)
        all.push_back(text(&child));
    return all;
}

bool RecipeReader::flag(const YamlNode *node) const
{
    if (node && !node->toValue().isBool())
        fail(node->line,
             fmt::format("{} must be true or false; found {}", subjectOf(*node), describe(node->toValue())));
    return node && node->toValue().asBool();
}

void RecipeReader::requireClosedPlaceholders(const YamlNode &node) const
{
    at(node.line, [&] { splitPlaceholders(node.text); });
    for (const YamlNode &child : node.children)
        requireClosedPlaceholders(child);
}

Value RecipeReader::valueTemplate(const YamlNode &node, const Names &localNames) const
{
    if (node.kind == Kind::Scalar)
        at(node.line, [&] { checkNames(parseValueTemplate(node.toValue()), localNames, node.line); });
    for (const YamlNode &child : node.children)
        valueTemplate(child, localNames);
    return node.toValue();
}

void RecipeReader::declare(const YamlNode &node)
{
    if (!isIdentifier(node.name))
        fail(node.nameLine,
             fmt::format("'{}' cannot be used in expressions; a name has letters, digits and _", node.name));
    if (isConstant(node.name) ||
        std::ranges::count(recipeNames, node.name) + std::ranges::count(ruleNames, node.name) > 0)
        fail(node.nameLine, fmt::format("the name '{}' is already taken", node.name));
    if (m_constants.size() == maxNames)
        fail(node.nameLine, fmt::format("a recipe may have at most {} params and lets", maxNames));
    m_constants.push_back(node.name);
}

bool RecipeReader::isConstant(const std::string &name) const
{
    return std::ranges::count(m_constants, name) > 0;
}

void RecipeReader::checkNames(const Expression &expression, const Names &localNames, int line) const
{
    const auto requireKnown = [&](const Names &used, std::string_view what, Names known, const auto &more) {
        known.insert(known.end(), more.begin(), more.end());
        for (const std::string &name : used) {
            if (std::ranges::count(known, name) == 0)
                fail(line, fmt::format("unknown {} '{}'; the nearest is '{}'", what, name,
                                       nearestName(name, known)));
        }
    };
    Names names = localNames;
    names.insert(names.end(), m_constants.begin(), m_constants.end());
    requireKnown(namesIn(expression), "name", std::move(names), recipeNames);
    if (const Names called = functionsIn(expression); !called.empty())
        requireKnown(called, "function", pureFunctionNames(), checkpointFunctions);
}

} // namespace tensorgraft
