#include "core/merge/recorded_merge.h"

#include "core/base/text.h"
#include "core/merge/merge_recipe.h"
#include "core/recipe/format_recipe.h"

#include <fmt/core.h>
#include <xxhash.h>

namespace tensorgraft::merging {
namespace {

constexpr std::string_view recordMark = "# The rules were written from: ";

/// Where its line starts, or npos.
std::size_t findRecord(std::string_view text)
{
    if (text.starts_with(recordMark))
        return 0;
    const std::size_t at = text.find('\n' + std::string(recordMark));
    return at == std::string_view::npos ? at : at + 1;
}

[[noreturn]] void refuse(const Recipe &recipe, int line, const Error &error)
{
    throw RecipeError(recipe.path, line, std::string("the settings of the merge: ") + error.what());
}

MergeSettings settingsOf(const Record &record, const Recipe &recipe, std::size_t models)
{
    try {
        return settingsFrom(record.settings, models);
    } catch (const Error &error) {
        refuse(recipe, record.line, error);
    }
}

/// With all else that writing them anew would replace.
std::string rulesOf(const Recipe &recipe)
{
    Recipe part{
        .rules = recipe.rules, .unmatched = recipe.unmatched, .output = {.tokens = recipe.output.tokens}};
    std::ranges::copy_if(recipe.lets, std::back_inserter(part.lets), isMergesLet);
    return formatRecipe(part);
}

} // namespace

std::optional<Record> recordIn(const Recipe &recipe)
{
    const std::string_view text = recipe.text;
    const std::size_t at = findRecord(text);
    if (at == std::string_view::npos)
        return std::nullopt;
    const std::size_t start = at + recordMark.size();
    Record record{.line = static_cast<int>(std::ranges::count(text.substr(0, start), '\n')) + 1};
    try {
        record.settings = parseYamlValue(text.substr(start, text.find('\n', start) - start));
        record.digest = record.settings.at("digest").asText();
        if (const Value *dtype = record.settings.find("dtype"))
            record.dtype = *dtype;
        const Value *leaves = record.settings.find("leaves");
        for (const Value &name : leaves ? leaves->asList() : Value::List())
            record.leaves.push_back(name.asText());
    } catch (const Error &error) {
        refuse(recipe, record.line, error);
    }
    return record;
}

std::string commentFor(const Record &record)
{
    Value fields = record.settings;
    if (!record.dtype.isNull())
        fields.set("dtype", record.dtype);
    if (!record.leaves.empty())
        fields.set("leaves", Value::listOf(record.leaves));
    fields.set("digest", record.digest);
    return fmt::format("{}{}\n", recordMark, formatYaml(fields));
}

std::string withoutRecord(std::string text)
{
    if (const std::size_t at = findRecord(text); at != std::string::npos)
        text.erase(at, std::min(text.find('\n', at), text.size()) - at + 1);
    return text;
}

std::string digestOf(const Recipe &recipe)
{
    const std::string text = rulesOf(recipe);
    return fmt::format("x{:08x}", XXH32(text.data(), text.size(), 0));
}

std::optional<MergeSettings> settingsIn(const Recipe &recipe, std::size_t models)
{
    const std::optional<Record> record = recordIn(recipe);
    return record ? std::optional(settingsOf(*record, recipe, models)) : std::nullopt;
}

std::optional<std::pair<std::int64_t, std::int64_t>> RecordedMerge::layerOf(std::string_view key) const
{
    for (const auto &[start, count] : lists) {
        const std::string_view rest = key.starts_with(start) ? key.substr(start.size()) : "";
        if (const auto number = parseInteger(rest.substr(0, rest.find_first_of("./"))))
            return std::pair(*number, count);
    }
    return std::nullopt;
}

std::optional<RecordedMerge> checkRecordedMerge(const PlanRequest &request, MergeWriter &writer)
{
    const std::optional<Record> record =
        request.sources.size() < 2 || request.reverse ? std::nullopt : recordIn(request.recipe);
    if (!record) {
        writer.forget();
        return std::nullopt;
    }
    RecordedMerge merge{settingsOf(*record, request.recipe, request.sources.size())};
    for (std::size_t at = 0; at < request.sources.size(); ++at) {
        if (request.sources[at].prefix != prefixOfModel(at))
            throw Error("the recipe is a merge; name its models in their order, as m0=MODEL m1=MODEL");
    }
    const std::shared_ptr<const PlainMerge> plain = writer.write(merge.settings, request);
    merge.found = plain->found;
    merge.lists = plain->lists;
    const bool isStale = digestOf(plain->recipe) != record->digest;
    if (isStale) {
        merge.found.push_back(
            {.kind = "doubt",
             .message = "the merge's rules were written from other settings than its comment has, or "
                        "for models with other keys or tokens; write them anew",
             .line = record->line});
    }
    merge.isIntact = !isStale && rulesOf(plain->recipe) == rulesOf(request.recipe);
    if (plain->recipe.hash == request.recipe.hash)
        merge.command = commandFor(merge.settings, request);
    return merge;
}

void addFindings(Diagnostics &planned, const Diagnostics &found)
{
    // Models that do not fit make their ops fail.
    const bool explainsOps = std::ranges::any_of(
        found, [](const Diagnostic &one) { return one.isProblem() && one.kind == "merge"; });
    // A merge may well be merged again in the same way.
    std::erase_if(planned, [&](const Diagnostic &one) {
        return one.kind == "applied_twice" || (explainsOps && one.kind == "op");
    });
    planned.insert(planned.begin(), found.begin(), found.end());
}

} // namespace tensorgraft::merging
