#include "core/plan/output_settings.h"

#include "core/base/json.h"
#include "core/base/text.h"
#include "core/recipe/template.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

constexpr std::string_view recipeNameEntry = "tensorgraft.recipe";
constexpr std::string_view recipeHashEntry = "tensorgraft.recipe_hash";

void setEntry(Metadata &metadata, std::string_view name, const Value &value)
{
    const auto found = std::ranges::find(metadata, name, &Metadata::value_type::first);
    const std::string text = value.isText() ? value.asText() : toJson(value);
    if (value.isNull() && found != metadata.end())
        metadata.erase(found);
    else if (found != metadata.end())
        found->second = text;
    else if (!value.isNull())
        metadata.emplace_back(name, text);
}

/// The stamp depends on the recipe's content alone, so that moving its file changes no output.
void stamp(const PlanRequest &request, Plan &plan)
{
    const Recipe &recipe = request.recipe;
    const Metadata &before = plan.source.checkpoint()->contents().metadata;
    const bool wasApplied =
        std::ranges::count(before, std::pair(std::string(recipeHashEntry), recipe.hash)) > 0;
    const bool stamps = !recipe.rules.empty() && !request.reverse;
    if (stamps && wasApplied) {
        plan.diagnostics.push_back(
            {Diagnostic::Severity::Warning, "applied_twice",
             fmt::format("{} was made by this very recipe, which is now applied a second time",
                         plan.source.checkpoint()->path())});
    }
    // A target's stamp is about its own weights, which are being replaced.
    if (!stamps && !plan.target && !request.reverse)
        return;
    const std::string name = !recipe.name.empty()         ? recipe.name
                             : recipe.description.empty() ? "unnamed"
                                                          : splitText(recipe.description, '\n')[0];
    setEntry(plan.output.metadata, recipeNameEntry, stamps ? Value(name) : Value());
    setEntry(plan.output.metadata, recipeHashEntry, stamps ? Value(recipe.hash) : Value());
}

} // namespace

std::optional<DType> settleOutput(const PlanRequest &request, const RecipeScope &scope, Plan &plan)
{
    const Recipe::Output &given = request.recipe.output;
    plan.output.keepRest = request.keepRest || (given.keepRest && !request.reverse);
    plan.output.metadata = (plan.target ? *plan.target : plan.source).checkpoint()->contents().metadata;
    stamp(request, plan);
    std::optional<DType> dtype = request.dtype;
    if (dtype && !isFloating(*dtype))
        throw Error(
            fmt::format("--dtype casts floating tensors, and {} is not a floating dtype", dtypeName(*dtype)));
    if (request.reverse) {
        if (!plan.target && request.recipe.sourceRoots.size() == 1)
            plan.output.root = request.recipe.sourceRoots[0];
        return dtype;
    }

    const auto use = [&](const Setting &setting, const std::function<void(Value)> &take,
                         bool isFile = false) {
        // After a failed requirement, what these add is only its consequences.
        if (setting.name.empty() ||
            std::ranges::count(plan.diagnostics, "requirement", &Diagnostic::kind) > 0)
            return;
        try {
            take(evaluate(parseValueTemplate(setting.value), scope));
        } catch (const Error &error) {
            plan.diagnostics.push_back(
                {.severity = isFile ? Diagnostic::Severity::Warning : Diagnostic::Severity::Problem,
                 .kind = isFile ? "file" : "output",
                 .message = fmt::format("the output's {}: {}", setting.name, error.what()),
                 .line = setting.line});
        }
    };
    use(given.dtype, [&](const Value &value) {
        if (dtype || value.isNull())
            return;
        if (!isFloating(parseDType(value.asText())))
            throw Error(value.asText() + " is not a floating dtype");
        dtype = parseDType(value.asText());
    });
    use(given.root, [&](const Value &value) { plan.output.root = asKeyText(value); });
    for (const Setting &setting : given.values)
        use(setting, [&](Value value) { plan.output.values.push_back({setting.name, std::move(value)}); });
    for (const Setting &setting : given.files)
        use(
            setting,
            [&](Value value) {
                if (!value.isNull())
                    plan.output.files.push_back({setting.name, std::move(value)});
            },
            true);
    for (const Setting &setting : given.metadata)
        use(setting, [&](const Value &value) { setEntry(plan.output.metadata, setting.name, value); });
    return dtype;
}

} // namespace tensorgraft
