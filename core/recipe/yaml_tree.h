#pragma once

#include "core/recipe/recipe.h"

namespace tensorgraft {

/// YAML as it was written: each node with its line, and each scalar as text.
struct YamlNode {
    enum class Kind { Null, Scalar, List, Map };

    Kind kind = Kind::Null;
    int line = 0;
    std::string text;
    bool quoted = false;
    /// In a map's children: the key, which is unique, and its line.
    std::string name;
    int nameLine = 0;
    std::vector<YamlNode> children;

    const YamlNode *find(std::string_view key) const;
    /// Unquoted scalars become booleans and numbers as in YAML 1.2.
    Value toValue() const;
};

/// The type that YAML gives this text when it has no quotes.
Value plainScalarValue(const std::string &text);

/// UTF-8 without a byte-order mark and with `\n` line ends, from whatever an editor saved. Throws
/// RecipeError.
std::string normaliseText(std::string_view bytes, const std::string &path);

/// One document. Throws RecipeError.
YamlNode parseYaml(const std::string &text, const std::string &path);

} // namespace tensorgraft
