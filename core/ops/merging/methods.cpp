#include "core/ops/merging/methods.h"

#include "core/base/error.h"
#include "core/base/text.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft::merging {
namespace {

MethodParameter modelsWeight()
{
    return {.name = "weight", .isOfModel = true, .usual = 1};
}

MergeMethod withTasks(std::string_view name, Pruning pruning, bool electsSigns, bool normalize)
{
    MergeMethod method{.name = name,
                       .hasBase = true,
                       .parameters = {modelsWeight(), {"normalize", normalize}, {"lambda", 1.0}},
                       .pruning = pruning,
                       .electsSigns = electsSigns};
    if (pruning != Pruning::None) {
        method.parameters.insert(method.parameters.begin() + 1, {"density", 1.0, true});
        method.parameters.push_back({"rescale", pruning != Pruning::Smallest});
    }
    if (pruning == Pruning::ByRank)
        method.parameters.push_back({"epsilon", 0.15, true});
    return method;
}

} // namespace

const MethodParameter *MergeMethod::find(std::string_view parameter) const
{
    const auto found = std::ranges::find(parameters, parameter, &MethodParameter::name);
    return found == parameters.end() ? nullptr : &*found;
}

void MergeMethod::checkCount(std::size_t models) const
{
    if (models >= fewestModels && models <= mostModels)
        return;
    const bool isFew = models < fewestModels;
    throw Error(fmt::format("{} takes {}{}{}, and has {}", name,
                            fewestModels == mostModels ? ""
                            : isFew                    ? "at least "
                                                       : "at most ",
                            counted(static_cast<std::int64_t>(isFew ? fewestModels : mostModels), "model"),
                            hasBase ? ", the base included" : "", models));
}

const std::vector<MergeMethod> &allMethods()
{
    static const std::vector<MergeMethod> methods = {
        {.name = "linear", .parameters = {modelsWeight(), {"normalize", true}}},
        {"slerp", true, 2, 2, {{.name = "t", .usual = 0.5}}},
        withTasks("task_arithmetic", Pruning::None, false, false),
        withTasks("ties", Pruning::Smallest, true, true),
        withTasks("dare_linear", Pruning::AtRandom, false, false),
        withTasks("dare_ties", Pruning::AtRandom, true, false),
        withTasks("della", Pruning::ByRank, true, true),
        withTasks("della_linear", Pruning::ByRank, false, false),
        {"model_stock", true, 3, maxModels, {{"filter_wise", false}}},
        {"passthrough", false, 1, 1, {{"scale", {}, true}}},
    };
    return methods;
}

std::vector<std::string> methodNames()
{
    std::vector<std::string> names;
    for (const MergeMethod &method : allMethods())
        names.emplace_back(method.name);
    return names;
}

const MergeMethod &methodNamed(std::string_view name)
{
    const auto found = std::ranges::find(allMethods(), name, &MergeMethod::name);
    if (found == allMethods().end())
        throw Error(
            fmt::format("there is no method '{}'; there are {}", name, joinText(methodNames(), ", ")));
    return *found;
}

} // namespace tensorgraft::merging
