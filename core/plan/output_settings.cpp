#include "core/plan/output_settings.h"

#include "core/base/text.h"
#include "core/plan/stamp.h"
#include "core/recipe/template.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

void stamp(const PlanRequest &request, const ItemSet &sourcesRead, Plan &plan)
{
    const Recipe &recipe = request.recipe;
    if (recipe.rules.empty() || request.reverse) {
        // A plain copy keeps the source's stamp. A target's is about weights that are being replaced.
        if (plan.target || request.reverse)
            writeStamp(plan.output.metadata, std::nullopt);
        return;
    }
    const Checkpoint &source = *plan.source.checkpoint();
    if (const std::optional<Stamp> before = readStamp(source.contents().metadata);
        before && before->recipeHash == recipe.hash) {
        plan.diagnostics.push_back(
            {Diagnostic::Severity::Warning, "applied_twice",
             fmt::format("{} was made by this very recipe, which is now applied a second time",
                         source.path())});
    }
    std::vector<std::pair<std::string_view, const Tensor *>> used;
    for (const Item *item : plan.source.items()) {
        if (sourcesRead.contains(item))
            used.emplace_back(plan.source.keyOf(*item), item->tensor().get());
    }
    Value params = Value::Map();
    for (const Field &param : request.params)
        params.set(param.name, param.value);
    const std::string name = !recipe.name.empty()         ? recipe.name
                             : recipe.description.empty() ? "unnamed"
                                                          : splitText(recipe.description, '\n')[0];
    writeStamp(plan.output.metadata, Stamp{name, recipe.hash, params.asMap(), plan.target.has_value(),
                                           digestOfShapes(std::move(used))});
}

} // namespace

std::optional<DType> settleOutput(const PlanRequest &request, const RecipeScope &scope,
                                  const ItemSet &sourcesRead, Plan &plan)
{
    const Recipe::Output &given = request.recipe.output;
    plan.output.keepRest = request.keepRest || (given.keepRest && !request.reverse);
    plan.output.metadata = (plan.target ? *plan.target : plan.source).checkpoint()->contents().metadata;
    stamp(request, sourcesRead, plan);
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
            setting, [&](Value value) { plan.output.files.push_back({setting.name, std::move(value)}); },
            true);
    for (const Setting &setting : given.metadata)
        use(setting, [&](const Value &value) { setMetadata(plan.output.metadata, setting.name, value); });
    return dtype;
}

} // namespace tensorgraft
