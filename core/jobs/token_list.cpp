#include "core/jobs/token_list.h"

#include "core/base/json.h"
#include "core/base/text.h"
#include "core/io/file.h"
#include "core/recipe/yaml_tree.h"

#include <algorithm>
#include <unordered_set>

namespace tensorgraft::jobs {
namespace {

constexpr std::int64_t maxBytes = 16'000'000;

Value jsonOrNull(std::string_view text)
{
    try {
        return parseJson(text);
    } catch (const Error &) {
        return {};
    }
}

std::string tokenOn(std::string_view line, int number, const std::string &path)
{
    const std::string_view token = trimmed(line);
    if (token.size() > 1 && token.starts_with('"') && token.ends_with('"')) {
        const Value quoted = jsonOrNull(token);
        if (!quoted.isText() || quoted.asText().empty())
            throw RecipeError(path, number,
                              R"(a token in quotes is a JSON string, and not empty; write a quote as \")");
        return quoted.asText();
    }
    // To many tokenizers ` word` is another token than `word`.
    if (!token.empty() && !line.starts_with(token))
        throw RecipeError(
            path, number,
            "the line starts with a space; remove it, or put the token in double quotes to keep it");
    if (token.find('\t') != std::string_view::npos)
        throw RecipeError(
            path, number,
            R"(the line holds a tab; keep one token a line, or write it in double quotes with \t)");
    return std::string(token);
}

} // namespace

std::vector<std::string> readTokenList(const std::string &path)
{
    const std::string text = normaliseText(readSmallFile(path, maxBytes), path);
    const Value json = jsonOrNull(text);
    if ((json.isMap() && !json.asMap().empty()) ||
        (json.isList() && std::ranges::any_of(json.asList(), &Value::isText)))
        throw FileError(path, "it is JSON; write one token a line");
    std::vector<std::string> tokens;
    std::unordered_set<std::string> seen;
    int number = 0;
    for (const std::string &line : splitText(text, '\n')) {
        std::string token = tokenOn(line, ++number, path);
        if (!token.empty() && seen.insert(token).second)
            tokens.push_back(std::move(token));
    }
    if (tokens.empty())
        throw FileError(path, "it holds no token");
    return tokens;
}

} // namespace tensorgraft::jobs
