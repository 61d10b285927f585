#include "core/gguf/architectures.h"

#include "core/base/installation.h"
#include "core/base/text.h"
#include "core/gguf/knowledge.h"
#include "core/io/file.h"

#include <fmt/core.h>

namespace tensorgraft::gguf {
namespace {

/// Not through loadRecipe(), to which a file of that name in the working folder would come first.
Recipe recipeIn(std::string_view table, std::string_view what, const std::string &name)
{
    std::vector<std::string> all;
    for (const Field &recipe : known(table).asMap()) {
        for (const Value &listed : recipe.value.asList()) {
            if (all.emplace_back(listed.asText()) == name)
                return parseRecipe(readSmallFile(resourcePath("recipes/" + recipe.name + ".yaml"), 1 << 20),
                                   recipe.name);
        }
    }
    throw Error(fmt::format("{} '{}' is not known; the known ones are {}", what, printable(name),
                            joinText(all, ", ")));
}

} // namespace

Recipe recipeToGguf(const std::string &modelType)
{
    return recipeIn("to_gguf", "the model_type", modelType);
}

Recipe recipeFromGguf(const std::string &architecture)
{
    return recipeIn("from_gguf", "the architecture", architecture);
}

Plan planBuiltIn(const PlanRequest &request, const Context &context)
{
    Plan plan = makePlan(request, context);
    // Later requirements build on earlier ones, and would only repeat the cause.
    if (const auto first = std::ranges::find(plan.diagnostics, "requirement", &Diagnostic::kind);
        first != plan.diagnostics.end())
        plan.diagnostics = {{Diagnostic::Severity::Problem, "unsupported", first->message}};
    std::erase_if(plan.diagnostics,
                  [](const Diagnostic &d) { return d.severity == Diagnostic::Severity::Note; });
    for (Diagnostic &diagnostic : plan.diagnostics) {
        // These recipes doubt only the rules that drop weights.
        if (diagnostic.kind == "doubt") {
            diagnostic.kind = "left_out";
            diagnostic.message = trimmed(request.recipe.rules.at(diagnostic.rule).doubt);
        }
        diagnostic.rule = -1;
        diagnostic.line = 0;
    }
    return plan;
}

} // namespace tensorgraft::gguf
