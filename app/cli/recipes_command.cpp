#include "app/cli/command.h"
#include "app/cli/terminal.h"
#include "core/base/text.h"
#include "core/recipe/recipe.h"

namespace tensorgraft::cli {
namespace {

Value reportOf(const std::string &name, const Recipe &recipe)
{
    Value::Map params;
    for (const Setting &param : recipe.params)
        params.push_back({param.name, param.value});
    return Value::Map{{"name", name}, {"description", recipe.description}, {"params", std::move(params)}};
}

Status recipes(const Arguments &arguments, const Context & /*context*/)
{
    if (arguments.has("NAME")) {
        const Recipe recipe = loadRecipe(arguments.text("NAME"));
        if (arguments.json()) {
            Value report = reportOf(arguments.text("NAME"), recipe);
            report.set("text", recipe.text);
            printJson(report);
            return Status::Yes;
        }
        for (const std::string &line : splitText(trimmed(recipe.text), '\n'))
            printLine(line);
        return Status::Yes;
    }
    Value::List reports;
    std::vector<std::vector<std::string>> rows;
    for (const std::string &name : builtInRecipeNames()) {
        const Recipe recipe = loadRecipe(name);
        reports.push_back(reportOf(name, recipe));
        rows.push_back({name, splitText(recipe.description, '\n')[0]});
    }
    if (arguments.json())
        printJson(Value::Map{{"recipes", std::move(reports)}});
    else
        printTable(rows);
    return Status::Yes;
}

} // namespace

Command recipesCommand()
{
    return {
        "recipes", "List the built-in recipes, or print one", {{"NAME", "", "A built-in's name"}}, recipes};
}

} // namespace tensorgraft::cli
