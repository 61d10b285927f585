#include "core/recipe/pattern.h"

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/recipe/template.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft {
namespace {

constexpr std::string_view digits = "0123456789";
constexpr std::size_t maxParts = 100;

std::optional<Capture> parseCapture(std::string_view text)
{
    const std::size_t colon = text.find(':');
    Capture capture{std::string(trimmed(text.substr(0, colon)))};
    capture.crossesSegments = colon == std::string_view::npos && capture.name.ends_with("...");
    capture.name.resize(capture.name.size() - (capture.crossesSegments ? 3 : 0));
    if (!isIdentifier(capture.name))
        return std::nullopt;
    if (colon == std::string_view::npos)
        return capture;
    const std::string_view limit = trimmed(text.substr(colon + 1));
    capture.digitsOnly = limit == "int";
    if (capture.digitsOnly)
        return capture;
    for (const std::string &word : splitText(limit, '|')) {
        if (trimmed(word).empty())
            throw Error(fmt::format("<{}> has an empty choice", text));
        capture.words.emplace_back(trimmed(word));
    }
    return capture;
}

class Matcher {
public:
    explicit Matcher(const std::vector<Pattern::Part> &parts) : m_parts(parts) {}

    bool matches(std::size_t index, std::string_view rest)
    {
        if (++m_steps > 1'000'000)
            throw Error("the pattern can match a key in too many ways; use fewer <…...> captures");
        if (index == m_parts.size())
            return rest.empty();
        const auto continuesWith = [&](std::string_view text) {
            return rest.starts_with(text) && matches(index + 1, rest.substr(text.size()));
        };
        if (!m_parts[index].capture)
            return continuesWith(m_parts[index].text);

        const Capture &capture = *m_parts[index].capture;
        for (const auto &[name, text] : m_taken) {
            if (name == capture.name)
                return continuesWith(text);
        }
        const auto takes = [&](std::string_view text) {
            m_taken.emplace_back(capture.name, text);
            if (continuesWith(text))
                return true;
            m_taken.pop_back();
            return false;
        };
        if (!capture.words.empty())
            return std::ranges::any_of(capture.words, takes);
        const std::size_t end = capture.crossesSegments ? rest.size()
                                : capture.digitsOnly    ? rest.find_first_not_of(digits)
                                                        : rest.find_first_of("./");
        for (std::size_t length = std::min(end, rest.size()); length > 0; --length) {
            if (takes(rest.substr(0, length)))
                return true;
        }
        return false;
    }

    Bindings bindings() const { return {m_taken.begin(), m_taken.end()}; }

private:
    const std::vector<Pattern::Part> &m_parts;
    std::vector<std::pair<std::string_view, std::string_view>> m_taken;
    std::int64_t m_steps = 0;
};

} // namespace

const std::string *findBinding(const Bindings &bindings, std::string_view name)
{
    const auto found = std::ranges::find(bindings, name, &Bindings::value_type::first);
    return found == bindings.end() ? nullptr : &found->second;
}

bool isIdentifier(std::string_view text)
{
    return !text.empty() && digits.find(text[0]) == std::string_view::npos &&
           text.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789") ==
               std::string_view::npos;
}

Pattern Pattern::parse(std::string_view text, const std::function<bool(const std::string &)> &isConstant)
{
    Pattern pattern;
    for (TextPiece &piece : splitPlaceholders(text)) {
        std::optional<Capture> capture = piece.isPlaceholder ? parseCapture(piece.text) : std::nullopt;
        const bool isTaken = capture && isConstant && isConstant(capture->name);
        if (isTaken && capture->name != piece.text)
            throw Error(fmt::format("the capture <{}> has the name of a param or a `let`", piece.text));
        if (!piece.isPlaceholder)
            pattern.parts.push_back({.text = std::move(piece.text)});
        else if (capture && !isTaken)
            pattern.parts.push_back({.capture = std::move(capture)});
        else
            pattern.parts.push_back({.expression = parseExpression(piece.text)});
    }
    if (pattern.parts.size() > maxParts)
        throw Error(fmt::format("a pattern has more than {} parts", maxParts));
    return pattern;
}

std::vector<std::string> Pattern::captureNames() const
{
    std::vector<std::string> names;
    for (const Part &part : parts) {
        if (part.capture && std::ranges::count(names, part.capture->name) == 0)
            names.push_back(part.capture->name);
    }
    return names;
}

const Capture *Pattern::findCapture(std::string_view name) const
{
    const auto found = std::ranges::find_if(
        parts, [&](const Part &part) { return part.capture && part.capture->name == name; });
    return found == parts.end() ? nullptr : &*found->capture;
}

Pattern Pattern::resolved(const Scope &scope) const
{
    Pattern result = *this;
    for (Part &part : result.parts) {
        if (part.expression)
            part = {.text = asKeyText(evaluate(*part.expression, scope))};
    }
    return result;
}

Expression Pattern::asTemplate() const
{
    Expression result{Expression::Kind::Format};
    for (const Part &part : parts) {
        result.operands.push_back(part.capture      ? Expression{Expression::Kind::Name, part.capture->name}
                                  : part.expression ? *part.expression
                                                    : Expression{.value = part.text});
    }
    return result;
}

std::optional<std::string> Pattern::asKey() const
{
    std::string key;
    for (const Part &part : parts) {
        if (part.capture)
            return std::nullopt;
        key += part.text;
    }
    return key;
}

std::size_t Pattern::plainLength() const
{
    std::size_t length = 0;
    for (const Part &part : parts)
        length += part.text.size();
    return length;
}

std::optional<Bindings> Pattern::match(std::string_view key) const
{
    // Most keys fail on some plain part, which is much quicker to see than by trying captures.
    if (!parts.empty() && !(key.starts_with(parts.front().text) && key.ends_with(parts.back().text)))
        return std::nullopt;
    for (const Part &part : parts) {
        if (key.find(part.text) == std::string_view::npos)
            return std::nullopt;
    }
    Matcher matcher(parts);
    return matcher.matches(0, key) ? std::optional(matcher.bindings()) : std::nullopt;
}

} // namespace tensorgraft
