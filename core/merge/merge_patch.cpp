#include "core/merge/merge_patch.h"

#include "core/base/text.h"
#include "core/merge/merge_recipe.h"
#include "core/recipe/edit_recipe.h"
#include "core/recipe/format_recipe.h"
#include "core/recipe/yaml_lines.h"

#include <fmt/core.h>

#include <unordered_set>

namespace tensorgraft::merging {
namespace {

using Unmatched = Recipe::Unmatched;

/// A damaged one says nothing, so that all counts as the user's.
Record recordOrNoneIn(const Recipe &recipe)
{
    try {
        return recordIn(recipe).value_or(Record());
    } catch (const RecipeError &) {
        return {};
    }
}

/// What the recorded settings give; blank where that cannot be told.
Recipe writtenFor(const PlanRequest &request, MergeWriter &writer)
{
    try {
        const std::optional<MergeSettings> settings = settingsIn(request.recipe, request.sources.size());
        return settings ? writer.write(*settings, request)->recipe : Recipe();
    } catch (const Error &) {
        return {};
    }
}

const Value *valueAmong(const std::vector<Setting> &settings, const std::string &name)
{
    const auto found = std::ranges::find(settings, name, &Setting::name);
    return found == settings.end() ? nullptr : &found->value;
}

std::vector<Setting> mergesLetsOf(const Recipe &recipe)
{
    std::vector<Setting> lets;
    std::ranges::copy_if(recipe.lets, std::back_inserter(lets), isMergesLet);
    return lets;
}

std::string summaryOf(const Rule &rule)
{
    constexpr std::string_view verbs[] = {"", "drop ", "keep ", "init "};
    std::vector<std::string> ops;
    std::ranges::transform(rule.ops, std::back_inserter(ops), &OpStep::name);
    return fmt::format("line {}: {}{}{}{}", rule.line, verbs[static_cast<int>(rule.kind)],
                       rule.from.empty() ? "rename" : listSome(rule.from),
                       rule.to.empty() ? "" : " → " + listSome(rule.to),
                       ops.empty() ? "" : " (" + listSome(ops) + ')');
}

bool hasMergesDescription(const Recipe &recipe, const Record &record)
{
    const Value *method = record.settings.find("method");
    const Value *models = record.settings.find("models");
    return method && method->isText() && models && models->isInteger() &&
           recipe.description == descriptionOf(method->asText(), models->asInteger());
}

/// Returns the files of `former` that stay left out by the merge.
std::vector<std::string> bringBackFiles(Recipe &recipe, const Record &former, const Recipe &plain)
{
    std::vector<std::string> staying;
    for (const std::string &name : former.leaves) {
        const Value *present = valueAmong(recipe.output.files, name);
        if (valueAmong(plain.output.files, name))
            staying.push_back(name);
        else if (present && *present == Value(false))
            recipe = removeField(recipe, {"output", "files", name});
    }
    return staying;
}

/// Notes in `record` what it adds. A file that the user has taken off the list stays off it.
void patchOutput(Recipe &recipe, const Record &former, const Recipe &plain, Record &record)
{
    const Recipe::Output &wanted = plain.output;
    // What lies outside the roots of several sources cannot be kept.
    if (recipe.output.keepRest)
        recipe = removeField(recipe, {"output", "keep_rest"});
    if (recipe.output.dtype.value == former.dtype)
        record.dtype = wanted.dtype.value;
    if (recipe.output.dtype.value.isNull() && !wanted.dtype.value.isNull())
        recipe = setField(recipe, {"output", "dtype"}, record.dtype = wanted.dtype.value);
    if (recipe.output.tokens.value != wanted.tokens.value)
        recipe = wanted.tokens.value.isNull() ? removeField(recipe, {"output", "tokens"})
                                              : setField(recipe, {"output", "tokens"}, wanted.tokens.value);
    record.leaves = bringBackFiles(recipe, former, plain);
    for (const Setting &file : wanted.files) {
        if (valueAmong(recipe.output.files, file.name) || std::ranges::count(record.leaves, file.name) > 0)
            continue;
        recipe = setField(recipe, {"output", "files", file.name}, file.value);
        record.leaves.push_back(file.name);
    }
}

/// The comments among them move up.
Recipe withNoRules(const Recipe &recipe)
{
    return recipe.rules.empty() ? recipe : setField(recipe, {"rules"}, Value::List());
}

/// The rules go too, since they may name those.
Recipe withoutMergesLets(const Recipe &former)
{
    Recipe recipe = withNoRules(former);
    for (const Setting &let : mergesLetsOf(former))
        recipe = removeField(recipe, {"let", let.name});
    return recipe;
}

void patchLets(Recipe &recipe, const Recipe &plain)
{
    if (!std::ranges::equal(mergesLetsOf(recipe), plain.lets, {}, &Setting::name, &Setting::name))
        recipe = withoutMergesLets(recipe);
    for (const Setting &let : plain.lets) {
        if (const Value *present = valueAmong(recipe.lets, let.name); !present || *present != let.value)
            recipe = setField(recipe, {"let", let.name}, let.value);
    }
}

/// Where each rule has a successor, as after a change of a number, the comments stay with their rules.
std::string textWithRules(const Recipe &recipe, const std::vector<Rule> &rules)
{
    YamlLines lines(recipe.text);
    std::vector<YamlLines::Span> items;
    for (const YamlLines::Span entry : lines.entriesIn(lines.all())) {
        if (lines.codeOf(entry.first) == "rules:")
            items = lines.entriesIn({entry.first + 1, entry.end});
    }
    if (items.empty() || items.size() != rules.size() || !lines.codeOf(items[0].first).starts_with('-'))
        return insertRules(withNoRules(recipe), 0, rules).text;
    for (std::size_t at = items.size(); at-- > 0;) {
        if (formatRule(recipe.rules.at(at)) != formatRule(rules[at]))
            lines.replace(items[at],
                          formatRule(rules[at], static_cast<int>(lines.indentOf(items[at].first))));
    }
    return lines.text();
}

std::string withoutMergesComments(std::string text)
{
    takeSourceList(text);
    return withoutRecord(std::move(text));
}

/// Whether at most the order of their fields differs, and what they allow.
bool saysTheSame(Recipe recipe, const Recipe &plain)
{
    recipe.allow.clear();
    return recipe.choices.empty() && recipe.requirements.empty() && recipe.formerHashes.empty() &&
           formatRecipe(recipe) == formatRecipe(plain);
}

} // namespace

OwnRules::OwnRules(std::vector<std::string> parts)
    : Error("this would replace what was written in the recipe: " + listSome(parts)),
      m_parts(std::move(parts))
{
}

void requireNoOwnRules(const PlanRequest &request, MergeWriter &writer)
{
    const Recipe &recipe = request.recipe;
    if (digestOf(recipe) == recordOrNoneIn(recipe).digest)
        return;
    const Recipe written = writtenFor(request, writer);
    std::vector<std::string> parts;
    for (const Setting &let : mergesLetsOf(recipe)) {
        if (const Value *theirs = valueAmong(written.lets, let.name); !theirs || *theirs != let.value)
            parts.push_back(fmt::format("line {}: let {}", let.line, let.name));
    }
    std::unordered_set<std::string> rules;
    for (const Rule &rule : written.rules)
        rules.insert(formatRule(rule));
    for (const Rule &rule : recipe.rules) {
        if (!rules.contains(formatRule(rule)))
            parts.push_back(summaryOf(rule));
    }
    if (recipe.unmatched != written.unmatched && recipe.unmatched != Unmatched::Error)
        parts.emplace_back(recipe.unmatched == Unmatched::Drop ? "unmatched: drop" : "unmatched: copy");
    if (const Setting &tokens = recipe.output.tokens;
        !tokens.value.isNull() && tokens.value != written.output.tokens.value)
        parts.push_back(fmt::format("line {}: output.tokens", tokens.line));
    if (!parts.empty())
        throw OwnRules(std::move(parts));
}

Recipe withoutRules(Recipe recipe)
{
    recipe = removeField(withoutMergesLets(recipe), {"output", "tokens"});
    return setField(recipe, {"unmatched"}, "error");
}

Recipe withMerge(const MergeSettings &settings, const PlanRequest &request, MergeWriter &writer)
{
    const std::shared_ptr<const PlainMerge> written = writer.write(settings, request);
    const Recipe &plain = written->recipe;
    const Record former = recordOrNoneIn(request.recipe);
    Record record{recordOf(settings, request.sources.size()), digestOf(plain)};

    Recipe recipe = request.recipe;
    if (recipe.description != plain.description &&
        (recipe.description.empty() || hasMergesDescription(recipe, former)))
        recipe = setField(recipe, {"description"}, plain.description);
    if (recipe.unmatched != plain.unmatched)
        recipe = setField(recipe, {"unmatched"}, "error");
    patchOutput(recipe, former, plain, record);
    patchLets(recipe, plain);

    std::string plainBody = plain.text;
    const std::string heading = commentFor(record) + takeSourceList(plainBody);
    YamlLines body(withoutMergesComments(textWithRules(recipe, plain.rules)));
    recipe = parseRecipe(heading + body.text());
    if (recipe.hash == plain.hash || !saysTheSame(recipe, plain))
        return recipe;
    // The order of the fields counts in the hash, which the output is stamped with.
    body.replace({body.entriesIn(body.all()).front().first, body.all().end}, plainBody);
    const Recipe ordered = parseRecipe(heading + body.text());
    return recipe.allow.empty() ? ordered : setField(ordered, {"allow"}, Value::listOf(recipe.allow));
}

Recipe withoutMerge(Recipe recipe)
{
    const Record former = recordOrNoneIn(recipe);
    recipe = removeField(removeField(withoutRules(recipe), {"rules"}), {"unmatched"});
    if (hasMergesDescription(recipe, former))
        recipe = removeField(recipe, {"description"});
    if (recipe.output.dtype.value == former.dtype)
        recipe = removeField(recipe, {"output", "dtype"});
    bringBackFiles(recipe, former, {});
    return parseRecipe(withoutMergesComments(recipe.text));
}

} // namespace tensorgraft::merging
