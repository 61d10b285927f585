#include "core/jobs/lora_output.h"

#include "core/recipe/format_recipe.h"

namespace tensorgraft::jobs {
namespace {

Value escaped(const Value &value)
{
    Value::List items;
    for (const Value &item : value.isList() ? value.asList() : Value::List())
        items.push_back(escaped(item));
    Value::Map fields;
    for (const Field &field : value.isMap() ? value.asMap() : Value::Map())
        fields.push_back({field.name, escaped(field.value)});
    return value.isText()   ? Value(escapePlaceholders(value.asText()))
           : value.isList() ? Value(std::move(items))
           : value.isMap()  ? Value(std::move(fields))
                            : value;
}

} // namespace

LoraOutput loraOutputFrom(const Options &options)
{
    return {outputRequestFrom(options),
            options.has("--dtype") ? std::optional(parseDType(options.text("--dtype"))) : std::nullopt,
            options.has("--dry-run"), options.all("--allow"), options.text("--save-recipe")};
}

void requirePeftFolder(OutputRequest &output)
{
    if (std::ranges::any_of(outputExtensions(),
                            [&](std::string_view end) { return output.path.ends_with(end); }))
        throw FileError(output.path, "PEFT's adapter is a folder, with its config; end the output with /");
    if (!output.path.ends_with('/'))
        output.path += '/';
}

Rule ruleFor(const std::vector<std::string> &from, const std::vector<std::string> &to,
             std::vector<OpStep> ops)
{
    Rule rule{.ops = std::move(ops)};
    std::ranges::transform(from, std::back_inserter(rule.from), escapePlaceholders);
    std::ranges::transform(to, std::back_inserter(rule.to), escapePlaceholders);
    return rule;
}

Setting literalSetting(std::string name, const Value &value)
{
    return {std::move(name), escaped(value)};
}

ConvertResult convertWith(Recipe recipe, std::vector<PlanSource> sources, const Diagnostics &found,
                          const LoraOutput &how, const Context &context, InputFiles alsoRead)
{
    for (const Diagnostic &diagnostic : found) {
        if (diagnostic.isProblem() && !recipe.rules.empty()) {
            std::string &doubt = recipe.rules.front().doubt;
            doubt += (doubt.empty() ? "" : ". ") + diagnostic.message;
        }
    }
    std::string text = formatRecipe(recipe);
    // A merge at full strength then has the hash of one without a recipe, so that either's stamp stops both.
    if (constexpr std::string_view noRules = "rules:\n"; text.ends_with(noRules))
        text.resize(text.size() - noRules.size());
    PlanResult planned = run(PlanRequest{.recipe = parseRecipe(text, "lora"),
                                         .sources = std::move(sources),
                                         .dtype = how.dtype,
                                         .allow = how.allow},
                             context);
    Diagnostics &diagnostics = planned.plan.diagnostics;
    // Dropping a base's tensors and making alphas is the command's very work.
    std::erase_if(diagnostics, [&](const Diagnostic &told) {
        // The command knows better why nothing is left.
        if (told.kind == "empty")
            return std::ranges::count(found, "empty", &Diagnostic::kind) > 0;
        return told.kind == "doubt" || (told.severity == Diagnostic::Severity::Note &&
                                        (told.kind == "dropped" || told.kind == "initialised"));
    });
    diagnostics.insert(diagnostics.begin(), found.begin(), found.end());
    return run(ConvertRequest{.planned = std::make_shared<const PlanResult>(std::move(planned)),
                              .output = how.output,
                              .dryRun = how.dryRun,
                              .recipeOutput = how.recipeOutput,
                              .alsoRead = std::move(alsoRead)},
               context);
}

} // namespace tensorgraft::jobs
