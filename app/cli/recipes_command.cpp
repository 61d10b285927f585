#include "app/cli/command.h"
#include "core/base/text.h"
#include "core/jobs/catalog.h"

namespace tensorgraft::cli {
namespace {

Status recipes(const Arguments &arguments, const Context & /*context*/)
{
    const jobs::RecipesResult result = jobs::run(jobs::RecipesRequest{arguments.text("NAME")});
    return show(result, arguments, [&] {
        if (result.isListing) {
            printTable(result.recipes.size(), [&](std::size_t at) -> Row {
                return {result.recipes[at].path, splitText(result.recipes[at].description, '\n')[0]};
            });
            return;
        }
        for (const std::string &line : splitText(trimmed(result.recipes.front().text), '\n'))
            printLine(line);
    });
}

} // namespace

Command recipesCommand()
{
    return {
        "recipes", "List the built-in recipes, or print one", {{"NAME", "", "A built-in's name"}}, recipes};
}

} // namespace tensorgraft::cli
