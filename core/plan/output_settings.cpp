#include "core/plan/output_settings.h"

#include "core/plan/diagnostics.h"
#include "core/plan/stamp.h"
#include "core/recipe/template.h"

#include <fmt/core.h>

namespace tensorgraft {

namespace {

void useSetting(const Setting &setting, const RecipeScope &scope, Diagnostics &diagnostics,
                const std::function<void(Value)> &take, bool isFile = false)
{
    if (setting.name.empty())
        return;
    scope.throwIfStopped();
    try {
        take(evaluate(parseValueTemplate(setting.value), scope));
    } catch (const Error &error) {
        // Only a folder needs the files, and the conversion knows whether it writes one.
        diagnostics.push_back(
            {.severity = isFile ? Diagnostic::Severity::Warning : Diagnostic::Severity::Problem,
             .kind = isFile ? "file" : "output",
             .message = fmt::format("the output's {}: {}", setting.name, error.what()),
             .line = setting.line});
    }
}

} // namespace

std::optional<DType> settleOutput(const PlanRequest &request, const RecipeScope &scope, Plan &plan)
{
    const Recipe::Output &given = request.recipe.output;
    plan.output.keepRest = request.keepRest || (given.keepRest && !request.reverse);
    std::optional<DType> dtype = request.dtype;
    if (dtype && !isFloating(*dtype))
        throw Error(
            fmt::format("--dtype casts floating tensors, and {} is not a floating dtype", dtypeName(*dtype)));
    if (request.reverse) {
        if (!plan.target && request.recipe.sourceRoots.size() == 1)
            plan.output.root = request.recipe.sourceRoots[0];
        return dtype;
    }
    if (failsRequirement(plan.diagnostics))
        return dtype;

    const auto use = [&](const Setting &setting, const std::function<void(Value)> &take,
                         bool isFile = false) { useSetting(setting, scope, plan.diagnostics, take, isFile); };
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
            setting, [&](Value value) { plan.output.files.push_back({setting.name, std::move(value)}); },
            true);
    for (const Setting &setting : given.config)
        use(
            setting, [&](Value value) { plan.output.config.push_back({setting.name, std::move(value)}); },
            true);
    plan.output.tokens = given.tokens.value;
    return dtype;
}

void settleMetadata(const PlanRequest &request, const RecipeScope &scope, Plan &plan)
{
    if (request.reverse || failsRequirement(plan.diagnostics))
        return;
    for (const Setting &setting : request.recipe.output.metadata) {
        useSetting(setting, scope, plan.diagnostics,
                   [&](const Value &value) { setMetadata(plan.output.metadata, setting.name, value); });
    }
}

} // namespace tensorgraft
