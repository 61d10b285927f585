#pragma once

#include "core/recipe/expression.h"
#include "core/recipe/yaml_tree.h"

#include <functional>

namespace tensorgraft {

/// Takes fields out of a recipe's YAML, and reports what is wrong with its line. Everything throws
/// RecipeError.
class RecipeReader {
public:
    using Names = std::vector<std::string>;

    explicit RecipeReader(std::string path) : m_path(std::move(path)) {}

    [[noreturn]] void fail(int line, const std::string &cause) const
    {
        throw RecipeError(m_path, line, cause);
    }
    /// Gives an Error from `action` its place.
    void at(int line, const std::function<void()> &action) const;

    /// `node` must be a map, or empty, and have only these fields.
    void requireFields(const YamlNode &node, std::string_view what, const Names &allowed) const;
    /// The children of a list or a map that may be absent or empty.
    const std::vector<YamlNode> &entries(const YamlNode *node, YamlNode::Kind kind) const;
    std::string text(const YamlNode *node) const;
    /// One text, or a list of at least one.
    Names texts(const YamlNode *node) const;
    bool flag(const YamlNode *node) const;
    /// As a value, with its placeholders checked.
    Value valueTemplate(const YamlNode &node, const Names &localNames) const;

    /// A param or a `let`.
    void declare(const YamlNode &node);
    bool isConstant(const std::string &name) const;
    /// Every name must be declared or in `localNames`, and every function must exist.
    void checkNames(const Expression &expression, const Names &localNames, int line) const;

private:
    void requireClosedPlaceholders(const YamlNode &node) const;

    std::string m_path;
    Names m_constants;
};

/// One entry of `rules`. Adds the names of its captures to `allCaptures`.
Rule readRule(const RecipeReader &reader, const YamlNode &node, RecipeReader::Names &allCaptures);

} // namespace tensorgraft
