#include "core/jobs/catalog.h"

namespace tensorgraft::jobs {
namespace {

Value reportOf(const Recipe &recipe)
{
    Value::Map params;
    for (const Setting &param : recipe.params)
        params.push_back({param.name, param.value});
    return Value::Map{
        {"name", recipe.path}, {"description", recipe.description}, {"params", std::move(params)}};
}

Value reportOf(const Op &op)
{
    constexpr std::string_view arityNames[] = {"each", "join", "split"};
    Value::List arguments;
    for (const OpArgument &argument : op.arguments) {
        arguments.emplace_back(Value::Map{{"name", argument.name},
                                          {"type", nameOf(argument.type)},
                                          {"required", argument.required},
                                          {"default", argument.fallback},
                                          {"choices", Value::listOf(argument.choices)},
                                          {"description", argument.description}});
    }
    return Value::Map{{"name", op.name},
                      {"group", nameOf(op.group)},
                      {"arity", arityNames[static_cast<std::size_t>(op.arity)]},
                      {"reversible", op.invert != nullptr},
                      {"description", op.description},
                      {"arguments", arguments},
                      {"example", op.example.step}};
}

} // namespace

std::string_view nameOf(Op::Group group)
{
    constexpr std::string_view names[] = {"move", "make", "adapt", "arithmetic"};
    return names[static_cast<std::size_t>(group)];
}

std::string_view nameOf(OpArgument::Type type)
{
    constexpr std::string_view names[] = {"integer", "number", "boolean", "text", "integers", "any"};
    return names[static_cast<std::size_t>(type)];
}

Value RecipesResult::json() const
{
    if (!isListing) {
        Value report = reportOf(recipes.front());
        report.set("text", recipes.front().text);
        return report;
    }
    Value::List reports;
    for (const Recipe &recipe : recipes)
        reports.push_back(reportOf(recipe));
    return Value::Map{{"recipes", std::move(reports)}};
}

RecipesResult run(const RecipesRequest &request)
{
    RecipesResult result{.isListing = request.name.empty()};
    for (const std::string &name : result.isListing ? builtInRecipeNames() : std::vector{request.name})
        result.recipes.push_back(loadRecipe(name));
    return result;
}

Value OpsResult::json() const
{
    Value::List reports;
    for (const Op *op : ops)
        reports.push_back(reportOf(*op));
    return Value::Map{{"ops", std::move(reports)}};
}

OpsResult run(const OpsRequest &request)
{
    if (!request.name.empty())
        return {.ops = {&findOp(request.name)}};
    OpsResult result;
    for (const Op &op : allOps())
        result.ops.push_back(&op);
    return result;
}

} // namespace tensorgraft::jobs
