#include "app/cli/plan_options.h"

#include "core/base/text.h"
#include "core/formats/format.h"
#include "core/recipe/parse_setting.h"
#include "core/recipe/pattern.h"

#include <fmt/core.h>

namespace tensorgraft::cli {
namespace {

void printWarnings(const Checkpoint &checkpoint, const Context &context)
{
    for (const Finding &finding : checkpoint.contents().findings)
        context.warn("input", checkpoint.path() + ": " + finding.diagnostic.message);
}

PlanSource openNamedSource(const std::string &text, const Context &context)
{
    // Lightning names its files `epoch=3.ckpt`, so a path that exists is never split.
    const std::size_t equals = text.find('=');
    const bool named = equals != std::string::npos && !FileStamp::of(text) &&
                       isIdentifier("_" + text.substr(0, equals)) && FileStamp::of(text.substr(equals + 1));
    PlanSource source = openSource(named ? text.substr(equals + 1) : text, context);
    source.prefix = named ? text.substr(0, equals) : "";
    printWarnings(*source.checkpoint, context);
    return source;
}

} // namespace

std::vector<Parameter> withPlanParameters(std::vector<Parameter> own)
{
    own.insert(own.end(),
               {{"--recipe", "R", "A recipe file, or the name of a built-in"},
                {"--set", "K=V", "Set a param of the recipe; the value is YAML", Parameter::Count::Any},
                {"--root", "P", "The source's subtree that holds the weights; / is the whole file"},
                {"--target-root", "P", "The same for the target"}});
    return own;
}

PlanRequest planRequestFrom(const Arguments &arguments, const std::vector<std::string> &sources,
                            const std::string &target, const Context &context)
{
    // An unset shell variable must not fall back to a default without a word.
    for (const char *option : {"--target", "--root", "--target-root", "--recipe"}) {
        if (arguments.has(option) && arguments.text(option).empty())
            throw Error(fmt::format("{} is empty", option));
    }
    if (arguments.has("--target-root") && target.empty())
        throw Error("--target-root needs a --target");
    PlanRequest request{.sourceRoot = arguments.text("--root"),
                        .targetRoot = arguments.text("--target-root")};
    if (arguments.has("--recipe"))
        request.recipe = loadRecipe(arguments.text("--recipe"));
    else if (arguments.has("--set"))
        throw Error("--set sets a param of a recipe, and there is no --recipe");
    for (const std::string &setting : arguments.all("--set"))
        request.params.push_back(parseSetting(setting));
    for (const std::string &source : sources)
        request.sources.push_back(openNamedSource(source, context));
    request.reverse = arguments.has("--reverse");
    if (target.empty())
        return request;
    request.setTarget(request.reverse ? openSource(target, context)
                                      : PlanSource{openCheckpoint(target, context)});
    printWarnings(*request.target, context);
    return request;
}

std::string describeRoot(const Rooted &rooted)
{
    return rooted.root() +
           (rooted.otherRoots().empty() ? "" : " (also: " + listSome(rooted.otherRoots(), 6) + ")");
}

} // namespace tensorgraft::cli
