#pragma once

#include "core/recipe/expression.h"

namespace tensorgraft {

/// A run of plain text, or what stood between `<` and `>`.
struct TextPiece {
    std::string text;
    bool isPlaceholder = false;
};

/// `<<` is a plain `<`. Inside a placeholder, a `>` in brackets or quotes does not close it.
/// Throws Error for one that is not closed.
std::vector<TextPiece> splitPlaceholders(std::string_view text);

/// Text with placeholders, as the expression that makes it. The result is always text.
Expression parseKeyTemplate(std::string_view text);

/// Any YAML value with placeholders in its texts, as the expression that makes it. A text that is one
/// placeholder and nothing else gives that expression's value, of whatever type.
Expression parseValueTemplate(const Value &value);

/// A `when`. Brackets around the whole, as other fields have them, are tolerated.
Expression parseCondition(std::string_view text);

} // namespace tensorgraft
