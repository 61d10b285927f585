#include "app/cli/plan_options.h"

#include "core/base/text.h"

namespace tensorgraft::cli {

std::vector<Parameter> withPlanParameters(std::vector<Parameter> own)
{
    own.insert(own.end(),
               {{"--recipe", "R", "A recipe file, or the name of a built-in"},
                {"--set", "K=V", "Set a param of the recipe; the value is YAML", Parameter::Count::Any},
                {"--root", "P", "The source's subtree that holds the weights; / is the whole file"},
                {"--target-root", "P", "The same for the target"},
                allowParameter()});
    return own;
}

std::string describeRoot(const Rooted &rooted)
{
    return rooted.root() +
           (rooted.otherRoots().empty() ? "" : " (also: " + listSome(rooted.otherRoots(), 6) + ")");
}

} // namespace tensorgraft::cli
