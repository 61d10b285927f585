#include "core/recipe/format_recipe.h"

#include "core/base/json.h"
#include "core/base/text.h"
#include "core/ops/op.h"
#include "core/recipe/yaml_tree.h"

#include <fmt/core.h>

#include <cmath>
#include <utility>

namespace tensorgraft {
namespace {

enum class Place { Block, Flow };

bool needsQuotes(const std::string &text, Place place)
{
    const auto has = [&](std::string_view part) { return text.find(part) != std::string::npos; };
    const bool isPlainAscii = std::ranges::all_of(text, [](unsigned char c) { return c >= ' ' && c <= '~'; });
    return !isPlainAscii || !plainScalarValue(text).isText() || trimmed(text) != text ||
           std::string_view("-?:,[]{}#&*!|>'\"%@`.").find(text[0]) != std::string_view::npos || has(": ") ||
           has(" #") || text.ends_with(':') ||
           (place == Place::Flow && text.find_first_of(",[]{}?") != std::string::npos);
}

std::string formatText(const std::string &text, Place place)
{
    if (!needsQuotes(text, place))
        return text;
    // These look like plain spaces and quotes, so the parser refuses them unless they are escaped.
    const std::pair<std::string_view, std::string_view> escapes[] = {
        {"\\", "\\\\"},        {"\"", "\\\""},        {"\u00a0", "\\u00a0"},
        {"\u200b", "\\u200b"}, {"\u202f", "\\u202f"}, {"\ufeff", "\\ufeff"},
        {"\u2018", "\\u2018"}, {"\u201c", "\\u201c"}, {"\u201e", "\\u201e"}};
    std::string escaped;
    for (std::string_view rest = text; !rest.empty();) {
        const auto *escape =
            std::ranges::find_if(escapes, [&](const auto &pair) { return rest.starts_with(pair.first); });
        escaped += escape == std::end(escapes) ? rest.substr(0, 1) : escape->second;
        rest.remove_prefix(escape == std::end(escapes) ? 1 : escape->first.size());
    }
    return '"' + printable(escaped) + '"';
}

std::string formatTexts(const std::vector<std::string> &texts)
{
    return texts.size() == 1 ? formatText(texts[0], Place::Block) : formatYaml(Value::listOf(texts));
}

std::string formatValue(const Value &value)
{
    return value.isText() ? formatText(value.asText(), Place::Block) : formatYaml(value);
}

std::string formatSettings(std::string_view margin, std::string_view name,
                           const std::vector<Setting> &settings)
{
    std::string text = settings.empty() ? "" : fmt::format("{}{}:\n", margin, name);
    for (const Setting &setting : settings)
        text += fmt::format("{}  {}: {}\n", margin, formatValue(setting.name), formatValue(setting.value));
    return text;
}

std::string formatOutput(const Recipe::Output &output)
{
    std::string text = output.keepRest ? "  keep_rest: true\n" : "";
    for (const auto &[name, setting] : {std::pair("dtype", &output.dtype), std::pair("root", &output.root),
                                        std::pair("tokens", &output.tokens)}) {
        if (!setting->value.isNull())
            text += fmt::format("  {}: {}\n", name, formatValue(setting->value));
    }
    text += formatSettings("  ", "values", output.values) +
            formatSettings("  ", "metadata", output.metadata) + formatSettings("  ", "files", output.files) +
            formatSettings("  ", "config", output.config);
    return text.empty() ? text : "output:\n" + text;
}

} // namespace

std::string formatYaml(const Value &value)
{
    std::vector<std::string> parts;
    if (value.isList()) {
        for (const Value &item : value.asList())
            parts.push_back(formatYaml(item));
        return '[' + joinText(parts, ", ") + ']';
    }
    if (value.isMap()) {
        for (const Field &field : value.asMap())
            parts.push_back(formatText(field.name, Place::Flow) + ": " + formatYaml(field.value));
        return '{' + joinText(parts, ", ") + '}';
    }
    if (value.isReal() && !std::isfinite(value.asNumber()))
        return std::isnan(value.asNumber()) ? ".nan" : value.asNumber() > 0 ? ".inf" : "-.inf";
    return value.isText() ? formatText(value.asText(), Place::Flow) : toJson(value);
}

std::string formatOp(const OpStep &step)
{
    if (step.arguments.isNull() || step.arguments == Value(Value::Map()))
        return step.name;
    const auto op = std::ranges::find(allOps(), step.name, &Op::name);
    // A lone `dim` reads better with its name: `split: {dim: 0}`.
    const bool isShort = step.arguments.isMap() && step.arguments.asMap().size() == 1 &&
                         op != allOps().end() && !op->arguments.empty() && op->arguments[0].name != "dim" &&
                         step.arguments.asMap()[0].name == op->arguments[0].name &&
                         !step.arguments.asMap()[0].value.isMap();
    return step.name + ": " + formatValue(isShort ? step.arguments.asMap()[0].value : step.arguments);
}

std::string formatRule(const Rule &rule, int indent)
{
    const std::string margin(indent, ' ');
    std::string text;
    for (const std::string &line :
         rule.comment.empty() ? std::vector<std::string>() : splitText(rule.comment, '\n'))
        text += fmt::format("{}# {}\n", margin, printable(line));
    constexpr std::string_view verbs[] = {"from", "drop", "keep", "init"};
    std::string_view dash = "-";
    const auto field = [&](std::string_view name, const std::string &value) {
        text += fmt::format("{}{} {}:{}{}\n", margin, std::exchange(dash, " "), name,
                            value.empty() ? "" : " ", value);
    };
    if (!rule.from.empty() || rule.rename.empty())
        field(verbs[static_cast<int>(rule.kind)], formatTexts(rule.from));
    if (!rule.when.empty())
        field("when", formatValue(rule.when));
    if (!rule.to.empty())
        field("to", formatTexts(rule.to));
    if (!rule.rename.empty())
        field("rename", "");
    for (const auto &[old, replacement] : rule.rename)
        field("  " + formatValue(old), formatValue(replacement));
    if (!rule.shape.isNull())
        field("shape", formatValue(rule.shape));
    if (!rule.expect.isNull())
        field("expect", formatValue(rule.expect));
    if (rule.also)
        field("also", "true");
    if (rule.optional)
        field("optional", "true");
    if (!rule.doubt.empty())
        field("doubt", formatValue(rule.doubt));
    text += rule.ops.empty() ? "" : margin + "  ops:\n";
    for (const OpStep &step : rule.ops) {
        const std::string op = formatOp(step);
        text += fmt::format("{}    - {}{}\n", margin, op, op == step.name && !step.when.empty() ? ":" : "");
        if (!step.when.empty())
            field("    when", formatValue(step.when));
    }
    return text;
}

std::string formatRecipe(const Recipe &recipe)
{
    std::string text = fmt::format("tensorgraft: {}\n", recipeFormatVersion);
    if (!recipe.name.empty())
        text += fmt::format("name: {}\n", formatValue(recipe.name));
    if (!recipe.description.empty())
        text += fmt::format("description: {}\n", formatValue(recipe.description));
    if (recipe.seed != 0)
        text += fmt::format("seed: {}\n", recipe.seed);
    text += formatSettings("", "params", recipe.params) + formatSettings("", "let", recipe.lets);
    for (const auto &[side, roots] :
         {std::pair("source", &recipe.sourceRoots), std::pair("target", &recipe.targetRoots)}) {
        if (!roots->empty())
            text +=
                fmt::format("{}: {{root: {}}}\n", side,
                            formatYaml(roots->size() == 1 ? Value(roots->front()) : Value::listOf(*roots)));
    }
    if (!recipe.strengths.empty())
        text += fmt::format("strengths: {}\n", formatYaml(Value::listOf(recipe.strengths)));
    text += "rules:\n";
    for (const Rule &rule : recipe.rules)
        text += formatRule(rule);
    if (recipe.unmatched != Recipe::Unmatched::Copy)
        text += recipe.unmatched == Recipe::Unmatched::Drop ? "unmatched: drop\n" : "unmatched: error\n";
    if (!recipe.allow.empty())
        text += fmt::format("allow: {}\n", formatYaml(Value::listOf(recipe.allow)));
    return text + formatOutput(recipe.output);
}

std::string escapePlaceholders(std::string_view text)
{
    std::string escaped;
    for (const char c : text)
        escaped.append(c == '<' ? 2 : 1, c);
    return escaped;
}

} // namespace tensorgraft
