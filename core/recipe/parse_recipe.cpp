#include "core/base/installation.h"
#include "core/base/problem_kinds.h"
#include "core/base/text.h"
#include "core/io/folder.h"
#include "core/recipe/recipe_reader.h"
#include "core/recipe/template.h"
#include "core/recipe/vocabulary.h"
#include "core/tensor/dtype.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <cmath>

#include <algorithm>

namespace tensorgraft {
namespace {

using Kind = YamlNode::Kind;
using Names = RecipeReader::Names;

constexpr std::int64_t maxRecipeBytes = 64 << 20;

void checkVersion(const RecipeReader &reader, const YamlNode &document)
{
    const YamlNode *version = document.find("tensorgraft");
    if (!version)
        reader.fail(1, fmt::format("a recipe starts with `tensorgraft: {}`", recipeFormatVersion));
    const Value number = plainScalarValue(version->text);
    if (number != Value(recipeFormatVersion)) {
        reader.fail(version->line, fmt::format("this program reads recipes of version {}, not {}",
                                               recipeFormatVersion, describe(version->toValue())));
    }
}

std::vector<Setting> readSettings(const RecipeReader &reader, const YamlNode *map,
                                  const Names &localNames = {})
{
    std::vector<Setting> settings;
    for (const YamlNode &field : reader.entries(map, Kind::Map))
        settings.push_back({field.name, reader.valueTemplate(field, localNames), field.nameLine});
    return settings;
}

void readParams(RecipeReader &reader, const YamlNode &document, Recipe &recipe)
{
    for (const std::string_view section : {"params", "let"}) {
        for (const YamlNode &field : reader.entries(document.find(section), Kind::Map))
            reader.declare(field);
    }
    recipe.params = readSettings(reader, document.find("params"));
    for (const YamlNode &field : reader.entries(document.find("choices"), Kind::Map)) {
        if (std::ranges::count(recipe.params, field.name, &Setting::name) == 0)
            reader.fail(field.nameLine, fmt::format("'{}' has choices but is not in 'params'", field.name));
        if (reader.entries(&field, Kind::List).empty())
            reader.fail(field.nameLine, fmt::format("'{}' has no choices", field.name));
        recipe.choices.push_back({field.name, field.toValue(), field.nameLine});
    }
    for (const YamlNode &entry : reader.entries(document.find("require"), Kind::List)) {
        reader.requireFields(entry, "an entry of 'require'", {"that", "message"});
        const Requirement requirement{reader.text(entry.find("that")), reader.text(entry.find("message")),
                                      entry.line};
        reader.at(entry.line,
                  [&] { reader.checkNames(parseCondition(requirement.condition), {}, entry.line); });
        recipe.requirements.push_back(requirement);
    }
}

Names readRoots(const RecipeReader &reader, const YamlNode *side)
{
    if (!side)
        return {};
    reader.requireFields(*side, "'" + side->name + "'", {"root"});
    return reader.texts(side->find("root"));
}

Recipe::Unmatched readUnmatched(const RecipeReader &reader, const YamlNode *node)
{
    const std::string word = node ? reader.text(node) : "copy";
    if (word != "copy" && word != "drop" && word != "error")
        reader.fail(node->line, fmt::format("'unmatched' must be copy, drop or error; found '{}'", word));
    return word == "copy"   ? Recipe::Unmatched::Copy
           : word == "drop" ? Recipe::Unmatched::Drop
                            : Recipe::Unmatched::Error;
}

/// Its text, or a map with that as its `content`. As it is spelled: tokens look like placeholders, and some
/// like numbers.
Value readToken(const RecipeReader &reader, const YamlNode &node)
{
    const YamlNode &content = node.find("content") ? *node.find("content") : node;
    if (content.kind != Kind::Scalar || content.text.empty())
        reader.fail(content.line, "a token is a text that is not empty; put it in quotes");
    if (&content == &node)
        return node.text;
    reader.requireFields(node, "a token",
                         {"content", "special", "normalized", "single_word", "lstrip", "rstrip"});
    Value::Map fields;
    for (const YamlNode &field : node.children)
        fields.push_back({field.name, &field == &content ? Value(field.text) : Value(reader.flag(&field))});
    return fields;
}

Recipe::Output readOutput(const RecipeReader &reader, const YamlNode &node)
{
    reader.requireFields(node, "'output'",
                         {"dtype", "root", "keep_rest", "values", "metadata", "files", "config", "tokens"});
    const auto textSetting = [&](std::string_view name) {
        const YamlNode *field = node.find(name);
        if (!field)
            return Setting();
        reader.valueTemplate(*field, {});
        return Setting{field->name, reader.text(field), field->line};
    };
    Recipe::Output output{textSetting("dtype"),
                          textSetting("root"),
                          reader.flag(node.find("keep_rest")),
                          readSettings(reader, node.find("values")),
                          readSettings(reader, node.find("metadata")),
                          readSettings(reader, node.find("files")),
                          readSettings(reader, node.find("config"))};
    if (const YamlNode *tokens = node.find("tokens")) {
        Value::List texts;
        for (const YamlNode &token : reader.entries(tokens, Kind::List))
            texts.push_back(readToken(reader, token));
        output.tokens = {tokens->name, std::move(texts), tokens->line};
    }
    if (output.dtype.value.isText() && output.dtype.value.asText().find('<') == std::string::npos)
        reader.at(output.dtype.line, [&] { parseDType(output.dtype.value.asText()); });
    for (const Setting &file : output.files) {
        if (file.name.empty() || file.name[0] == '.' || file.name.find('/') != std::string::npos ||
            printable(file.name) != file.name)
            reader.fail(file.line,
                        fmt::format("'{}' must be a plain file name, inside the output", file.name));
    }
    return output;
}

/// A scalar counts as it is spelled, because `1.10` and `1.1` are different keys. What only decides whether a
/// job stops does not count; `section` is the field of the document that the node is in.
void appendContent(const YamlNode &node, int depth, std::string_view section, std::string &content)
{
    if ((depth == 1 && (section == "allow" || section == "former_hashes")) ||
        (depth == 3 && section == "rules" && node.name == "doubt"))
        return;
    const bool isText = node.kind == Kind::Scalar && node.toValue().isText();
    content += fmt::format("({}:{}{}{:d}{}:{}", node.name.size(), node.name, static_cast<int>(node.kind),
                           isText, node.text.size(), node.text);
    for (const YamlNode &child : node.children)
        appendContent(child, depth + 1, depth == 0 ? std::string_view(child.name) : section, content);
    content += ')';
}

std::string hashOf(const YamlNode &document)
{
    std::string content;
    appendContent(document, 0, {}, content);
    return fmt::format("{:016x}", XXH64(content.data(), content.size(), 0));
}

/// One text, or a list that may be empty.
Names readWords(const RecipeReader &reader, const YamlNode *node)
{
    return node && node->kind != Kind::Scalar && node->children.empty() ? Names() : reader.texts(node);
}

std::vector<double> readStrengths(const RecipeReader &reader, const YamlNode *node)
{
    std::vector<double> strengths;
    for (const YamlNode &entry : reader.entries(node, Kind::List)) {
        const Value strength = entry.toValue();
        if (!strength.isNumber() || !std::isfinite(strength.asNumber()))
            reader.fail(entry.line, fmt::format("a strength is a finite number, not {}", describe(strength)));
        strengths.push_back(strength.asNumber());
    }
    return strengths;
}

} // namespace

Recipe parseRecipe(std::string_view text, const std::string &path)
{
    Recipe recipe;
    recipe.path = path;
    recipe.text = normaliseText(text, path);
    const YamlNode document = parseYaml(recipe.text, path);
    RecipeReader reader(path);
    // A later version may have fields that this one does not know.
    if (document.find("tensorgraft"))
        checkVersion(reader, document);
    reader.requireFields(document, "a recipe",
                         {"tensorgraft", "name", "description", "params", "choices", "let", "require", "seed",
                          "source", "target", "strengths", "rules", "unmatched", "allow", "former_hashes",
                          "output"});
    checkVersion(reader, document);

    recipe.hash = hashOf(document);
    recipe.formerHashes = readWords(reader, document.find("former_hashes"));
    recipe.name = reader.text(document.find("name"));
    if (const YamlNode *description = document.find("description");
        description && description->kind != Kind::Null)
        recipe.description = trimmed(reader.text(description));
    if (const YamlNode *seed = document.find("seed"))
        reader.at(seed->line, [&] { recipe.seed = seed->toValue().asInteger(); });
    readParams(reader, document, recipe);
    recipe.sourceRoots = readRoots(reader, document.find("source"));
    recipe.targetRoots = readRoots(reader, document.find("target"));
    recipe.strengths = readStrengths(reader, document.find("strengths"));

    Names visibleToLets(ruleNames.begin(), ruleNames.end());
    for (const YamlNode &entry : reader.entries(document.find("rules"), Kind::List))
        recipe.rules.push_back(readRule(reader, entry, visibleToLets));
    recipe.lets = readSettings(reader, document.find("let"), visibleToLets);
    recipe.unmatched = readUnmatched(reader, document.find("unmatched"));
    if (const YamlNode *allow = document.find("allow")) {
        recipe.allow = readWords(reader, allow);
        reader.at(allow->line, [&] { std::ranges::for_each(recipe.allow, requireAllowable); });
    }
    if (const YamlNode *output = document.find("output"))
        recipe.output = readOutput(reader, *output);
    return recipe;
}

Recipe loadRecipe(const std::string &fileOrName)
{
    const Names builtIn = builtInRecipeNames();
    if (std::ranges::count(builtIn, fileOrName) > 0 && !Folder(".").hasFile(fileOrName))
        return parseRecipe(readSmallFile(resourcePath("recipes/" + fileOrName + ".yaml"), maxRecipeBytes),
                           fileOrName);
    if (!FileStamp::of(fileOrName) && fileOrName.find_first_of("/.") == std::string::npos) {
        throw FileError(fileOrName,
                        fmt::format("there is no such file or built-in recipe; the nearest built-in is '{}'",
                                    nearestName(fileOrName, builtIn)));
    }
    return parseRecipe(readSmallFile(fileOrName, maxRecipeBytes), fileOrName);
}

std::vector<std::string> builtInRecipeNames()
{
    constexpr std::string_view extension = ".yaml";
    const Folder folder(resourcePath("recipes"));
    Names names;
    for (const std::string &file : folder.hasFolder(".") ? folder.list() : Names()) {
        if (file.ends_with(extension))
            names.push_back(file.substr(0, file.size() - extension.size()));
    }
    return names;
}

} // namespace tensorgraft
