#include "core/jobs/shortcuts.h"

#include "core/base/text.h"
#include "core/jobs/layer_dropping.h"
#include "core/jobs/token_list.h"
#include "core/model/config/token_tables.h"
#include "core/model/config/tokenizer.h"
#include "core/model/model.h"
#include "core/recipe/format_recipe.h"

#include <fmt/core.h>

namespace tensorgraft::jobs {
namespace {

/// Gives `added` rows after the `used` ones the mean of those. Spare rows after them stay as they are.
std::vector<OpStep> opsToGrow(std::size_t axis, std::int64_t rows, std::int64_t used, std::int64_t added)
{
    const auto op = [&](const char *name, Value::Map arguments, const char *when = "") {
        arguments.insert(arguments.begin(), {"dim", axis});
        return OpStep{name, std::move(arguments), when};
    };
    const Value::Map padding = {{"size", used + added}, {"with", "mean"}};
    if (rows <= used)
        return {op("pad", padding)};
    if (rows <= used + added)
        return {op("slice", {{"stop", used}}), op("pad", padding)};
    return {op("split", {{"sizes", Value::List{used, rows - used}}}), op("pad", padding, "part == 0"),
            op("slice", {{"start", added}}, "part == 1"), op("concat", {})};
}

std::vector<Rule> rulesToAddTokens(const std::vector<std::string> &tokens, const Checkpoint &source,
                                   const config::Weights &weights, const std::string &prefix)
{
    const Component *top = modelOf(source).folder.componentOf("");
    if (!top && !modelOf(source).folder.components.empty())
        throw Error(
            fmt::format("{} has its networks and tokenizers in subfolders, as a pipeline has; tokens are "
                        "added only to one model with its tokenizer beside it",
                        source.path()));
    if (!top)
        throw Error(
            fmt::format("{} is not the folder of one model with its config and tokenizer", source.path()));
    FileTexts none;
    Diagnostics unused;
    config::FolderTexts files(source.folder(), "", none, unused);
    const config::Tokenizer tokenizer(files, "");
    const std::int64_t added = std::ssize(tokenizer.lacking(tokens));
    const config::TokenTables tables = config::tokenTablesOf(weights, top->config);
    std::vector<Rule> rules;
    for (const auto &[key, axis] : tables.keys) {
        const std::vector<std::string> name = {escapePlaceholders(prefix + key)};
        if (added > 0)
            rules.push_back(
                {.from = name, .to = name, .ops = opsToGrow(axis, tables.rows, tokenizer.size(), added)});
    }
    return rules;
}

/// Starts its errors with the option.
template <typename Make>
void addRules(Recipe &recipe, const char *option, const Make &make)
{
    try {
        std::ranges::move(make(), std::back_inserter(recipe.rules));
    } catch (const Error &error) {
        throw Error(fmt::format("{}: {}", option, error.what()));
    }
}

} // namespace

void applyShortcuts(const Options &options, PlanRequest &request)
{
    if (!options.has("--drop-layers") && !options.has("--add-tokens"))
        return;
    if (options.has("--recipe"))
        throw Error(
            "--drop-layers and --add-tokens write a recipe of their own, so they do not go with --recipe; "
            "convert in two steps, or take their rules from --save-recipe");
    options.checkNotBoth("--add-tokens", "--target");
    const PlanSource &source = request.sources.at(0);
    const std::string prefix = source.prefix.empty() ? "" : source.prefix + '/';
    const Rooted rooted(source.checkpoint, wantedRoots(request.sourceRoot));
    const config::Weights weights = config::weightsOf(rooted, modelOf(*source.checkpoint).composites);

    Recipe recipe;
    std::vector<std::string> names;
    std::vector<std::string> purposes;
    if (options.has("--drop-layers")) {
        const std::string layers = joinText(options.all("--drop-layers"), ",");
        const Component *top = modelOf(*source.checkpoint).folder.componentOf("");
        addRules(recipe, "--drop-layers", [&] {
            return rulesToDropLayers(layers, config::layerListsOf(weights, top ? top->config : Value()),
                                     prefix);
        });
        names.emplace_back("drop-layers");
        purposes.push_back("without the layers " + layers);
    }
    if (options.has("--add-tokens")) {
        const std::vector<std::string> tokens = readTokenList(options.text("--add-tokens"));
        addRules(recipe, "--add-tokens",
                 [&] { return rulesToAddTokens(tokens, *source.checkpoint, weights, prefix); });
        names.emplace_back("add-tokens");
        purposes.push_back("with " + counted(std::ssize(tokens), "token") + " added");
        recipe.output.tokens.value = Value::listOf(tokens);
    }
    recipe.description = "The model " + joinText(purposes, ", and ");
    request.recipe = parseRecipe(formatRecipe(recipe), joinText(names, "+"));
}

} // namespace tensorgraft::jobs
