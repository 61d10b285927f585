#include "core/recipe/template.h"

#include "core/base/error.h"
#include "core/base/text.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

/// The position of the `>` that closes the placeholder opened at `open`.
std::size_t findClose(std::string_view text, std::size_t open)
{
    int depth = 0;
    char quote = 0;
    for (std::size_t i = open + 1; i < text.size(); ++i) {
        const char c = text[i];
        if (quote != 0) {
            i += c == '\\' ? 1 : 0;
            quote = c == quote ? '\0' : quote;
        } else if (c == '\'' || c == '"') {
            quote = c;
        } else if (c == '(' || c == '[' || c == '{') {
            ++depth;
        } else if (c == ')' || c == ']' || c == '}') {
            --depth;
        } else if (c == '>' && depth <= 0) {
            return i;
        }
    }
    throw Error(fmt::format("the '<' of '{}' is not closed; inside YAML's [] and {{}}, put quotes around a "
                            "placeholder that holds a comma or a square bracket",
                            text));
}

/// `<i > 2>` closes early, and leaves " 2>" as plain text.
bool looksLikeRestOfComparison(std::string_view text)
{
    const std::size_t close = text.find('>');
    return text.find_first_of(" =0123456789") == 0 && close < text.find('<') && text[close - 1] != '-';
}

Expression joined(const std::vector<TextPiece> &pieces)
{
    Expression result{Expression::Kind::Format};
    for (const TextPiece &piece : pieces) {
        if (!piece.isPlaceholder && &piece != pieces.data() && looksLikeRestOfComparison(piece.text)) {
            throw Error("a '>' follows a placeholder; inside <…>, put a comparison in parentheses");
        }
        std::string_view text = piece.text;
        // People repeat a capture as they wrote it in `from`.
        if (piece.isPlaceholder && text.ends_with("..."))
            text.remove_suffix(3);
        result.operands.push_back(piece.isPlaceholder ? parseExpression(text) : Expression{.value = text});
    }
    return result;
}

} // namespace

std::vector<TextPiece> splitPlaceholders(std::string_view text)
{
    std::vector<TextPiece> pieces;
    for (std::size_t i = 0; i < text.size(); ++i) {
        if (text[i] == '<' && !text.substr(i).starts_with("<<")) {
            const std::size_t close = findClose(text, i);
            pieces.push_back({std::string(trimmed(text.substr(i + 1, close - i - 1))), true});
            i = close;
            continue;
        }
        if (pieces.empty() || pieces.back().isPlaceholder)
            pieces.emplace_back();
        pieces.back().text += text[i];
        i += text[i] == '<' ? 1 : 0;
    }
    return pieces;
}

Expression parseKeyTemplate(std::string_view text)
{
    return joined(splitPlaceholders(text));
}

Expression parseValueTemplate(const Value &value)
{
    if (value.isText()) {
        const std::vector<TextPiece> pieces = splitPlaceholders(value.asText());
        Expression text = joined(pieces);
        return pieces.size() == 1 ? std::move(text.operands[0]) : std::move(text);
    }
    Expression result;
    if (value.isList()) {
        result.kind = Expression::Kind::List;
        for (const Value &item : value.asList())
            result.operands.push_back(parseValueTemplate(item));
    } else if (value.isMap()) {
        result.kind = Expression::Kind::Map;
        for (const Field &field : value.asMap()) {
            result.operands.push_back({.value = field.name});
            result.operands.push_back(parseValueTemplate(field.value));
        }
    } else {
        result.value = value;
    }
    return result;
}

Expression parseCondition(std::string_view text)
{
    text = trimmed(text);
    const bool bracketed = text.starts_with('<') && text.ends_with('>');
    return parseExpression(bracketed ? text.substr(1, text.size() - 2) : text);
}

} // namespace tensorgraft
