#include "core/jobs/merge_preview.h"

namespace tensorgraft::jobs {

TensorPtr remade(const MergedTensor &tensor, const std::string &recipeText, const Context &context)
{
    std::vector<Child> children;
    children.reserve(tensor.sources.size());
    for (const auto &[key, weight] : tensor.sources)
        children.push_back({{key}, tensorNode(weight)});
    // The other rules find nothing, and what they say of that is of no account.
    const Plan plan =
        makePlan({.recipe = parseRecipe(recipeText),
                  .sources = {{std::make_shared<Checkpoint>(Contents{mapNode(std::move(children))})}},
                  .sourceRoot = std::string(wholeFile)},
                 context);
    const PlannedTensor *planned = plan.find(tensor.key);
    return planned && planned->sources.size() == tensor.sources.size() ? planned->tensor : nullptr;
}

} // namespace tensorgraft::jobs
