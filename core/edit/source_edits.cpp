#include "core/edit/source_edits.h"

#include "core/base/text.h"
#include "core/io/paths.h"
#include "core/merge/member.h"
#include "core/plan/joined_model.h"
#include "core/recipe/edit_recipe.h"
#include "core/recipe/format_recipe.h"

namespace tensorgraft {
namespace {

using merging::MergeSettings;
using merging::MergeWriter;

/// `lora merge` gives its recipe this name, which goes into the stamp.
constexpr std::string_view adaptersName = "merge adapters";

Recipe withStrengths(const Recipe &recipe, const std::vector<double> &strengths)
{
    return std::ranges::count(strengths, 1) == std::ssize(strengths)
               ? removeField(recipe, {"strengths"})
               : setField(recipe, {"strengths"}, Value::listOf(strengths));
}

void append(PlanRequest &request, const PlanSource &source)
{
    std::vector<PlanSource> added(request.sources.begin() + 1, request.sources.end());
    added.push_back(source);
    request.sources = joinedSources(request.sources.front(), added);
}

bool namesKeysUnder(const Recipe &recipe, const std::string &prefix)
{
    return std::ranges::any_of(recipe.rules, [&](const Rule &rule) {
        return std::ranges::any_of(rule.from,
                                   [&](const std::string &key) { return key.starts_with(prefix + '/'); });
    });
}

PlanRequest addAdapter(PlanRequest request, const PlanSource &adapter, double strength)
{
    std::vector<double> strengths = strengthsOf(request);
    Recipe &recipe = request.recipe;
    const bool isAwaited = recipe.strengths.size() > strengths.size();
    append(request, adapter);
    if (isAwaited && strength == 1)
        return request;
    const std::size_t position = strengths.size();
    strengths = isAwaited ? recipe.strengths : strengthsOf(request);
    strengths.at(position) = strength;
    // What lies outside the roots of several sources cannot be kept.
    recipe = removeField(recipe, {"output", "keep_rest"});
    if (recipe.name.empty() && recipe.rules.empty())
        recipe = setField(recipe, {"name"}, adaptersName);
    recipe = withStrengths(recipe, strengths);
    return request;
}

/// For writing the rules anew. They are those of a first merge where the recipe records none.
MergeSettings settingsToChange(const PlanRequest &request, MergeWriter &writer)
{
    const std::size_t models = request.sources.size();
    const std::optional<MergeSettings> settings =
        areModels(request.sources) ? merging::settingsIn(request.recipe, models) : std::nullopt;
    requireNoOwnRules(request, writer);
    return settings.value_or(merging::fittedTo({}, models));
}

PlanRequest addModel(PlanRequest request, const PlanSource &model, MergeWriter &writer)
{
    if (request.target)
        throw Error("models are merged into the layout of the first; close the target, and then add it");
    std::ranges::for_each(std::array{request.sources.front(), model}, merging::requireNoAdapter);
    if (namesKeysUnder(request.recipe, merging::prefixOfModel(request.sources.size()))) {
        append(request, model);
        return request;
    }
    const MergeSettings former = settingsToChange(request, writer);
    append(request, model);
    request.recipe = withMerge(fittedTo(former, request.sources.size()), request, writer);
    return request;
}

} // namespace

bool isAdapter(const PlanSource &source)
{
    return modelOf(*source.checkpoint).adapter && JoinedSource{Rooted(source.checkpoint)}.isAdapter();
}

bool areModels(const std::vector<PlanSource> &sources)
{
    return sources.size() > 1 && !modelOf(*sources[1].checkpoint).adapter;
}

std::vector<PlanSource> joinedSources(const PlanSource &first, const std::vector<PlanSource> &added)
{
    std::vector<PlanSource> sources{first};
    std::ranges::copy(added, std::back_inserter(sources));
    for (std::size_t at = 0; at < sources.size(); ++at)
        sources[at].prefix = areModels(sources) ? merging::prefixOfModel(at) : "";
    return sources;
}

PlanRequest addSource(PlanRequest request, const PlanSource &added, MergeWriter &writer, double strength)
{
    if (request.sources.empty())
        throw Error("open a model first");
    const std::string &path = added.checkpoint->path();
    for (const PlanSource &source : request.sources) {
        if (const std::string real = realPathOf(path);
            !real.empty() && real == realPathOf(source.checkpoint->path()))
            throw FileError(path, "it is among the sources already");
    }
    if (isAdapter(request.sources.front()))
        throw FileError(request.sources.front().checkpoint->path(), "it is an adapter; open its base first");
    if (request.sources.size() > 1 && isAdapter(added) == areModels(request.sources))
        throw Error("adapters and models are merged in turn: write this merge, open the result, and add " +
                    path + " to that");
    return isAdapter(added) ? addAdapter(std::move(request), added, strength)
                            : addModel(std::move(request), added, writer);
}

PlanRequest removeSource(PlanRequest request, std::size_t position, MergeWriter &writer)
{
    if (position == 0 || position >= request.sources.size())
        throw Error("there is no such source");
    const bool mergesModels = areModels(request.sources);
    const std::size_t left = request.sources.size() - 1;
    MergeSettings former;
    if (mergesModels && left > 1)
        former = settingsToChange(request, writer);
    else if (mergesModels)
        requireNoOwnRules(request, writer);
    std::vector<double> strengths = strengthsOf(request);
    std::vector<PlanSource> added(request.sources.begin() + 1, request.sources.end());
    added.erase(added.begin() + static_cast<std::ptrdiff_t>(position) - 1);
    request.sources = joinedSources(request.sources.front(), added);

    Recipe &recipe = request.recipe;
    if (!mergesModels) {
        strengths.erase(strengths.begin() + static_cast<std::ptrdiff_t>(position) - 1);
        recipe = withStrengths(recipe, strengths);
    } else if (left > 1) {
        std::vector<merging::MergeParameter> &parameters = former.parameters;
        std::erase_if(parameters, [&](const merging::MergeParameter &one) { return one.model == position; });
        for (merging::MergeParameter &parameter : parameters) {
            if (parameter.model && *parameter.model > position)
                --*parameter.model;
        }
        recipe = withMerge(fittedTo(former, left), request, writer);
    } else {
        recipe = merging::withoutMerge(recipe);
    }
    if (left == 1 && recipe.name == adaptersName)
        recipe = removeField(recipe, {"name"});
    if (left == 1 && !request.target)
        recipe = setField(recipe, {"output", "keep_rest"}, true);
    return request;
}

std::vector<double> strengthsOf(const PlanRequest &request)
{
    std::vector<double> strengths = request.recipe.strengths;
    strengths.resize(request.sources.empty() || areModels(request.sources) ? 0 : request.sources.size() - 1,
                     1);
    return strengths;
}

Recipe setStrength(const PlanRequest &request, std::size_t adapter, double strength)
{
    std::vector<double> strengths = strengthsOf(request);
    if (adapter >= strengths.size())
        throw Error("there is no such adapter");
    strengths[adapter] = strength;
    return withStrengths(request.recipe, strengths);
}

std::vector<std::string> loraCommandFor(const PlanRequest &request)
{
    const std::vector<double> strengths = strengthsOf(request);
    const Recipe named = setField(parseRecipe("tensorgraft: 1\n"), {"name"}, adaptersName);
    if (strengths.empty() || request.target || withStrengths(named, strengths).hash != request.recipe.hash)
        return {};
    std::vector<std::string> words{"lora", "merge"};
    for (const PlanSource &source : request.sources)
        words.push_back(source.checkpoint->path());
    std::vector<std::string> numbers;
    std::ranges::transform(request.recipe.strengths, std::back_inserter(numbers), formatYaml);
    if (!numbers.empty())
        words.insert(words.end(), {"--strengths", joinText(numbers, ",")});
    for (const std::string &kind : request.recipe.allow)
        words.insert(words.end(), {"--allow", kind});
    return words;
}

Recipe changeMerge(const PlanRequest &request, const std::function<void(MergeSettings &)> &change,
                   MergeWriter &writer)
{
    if (!areModels(request.sources))
        throw Error("a merge needs two models or more");
    MergeSettings settings = settingsToChange(request, writer);
    change(settings);
    return withMerge(fittedTo(settings, request.sources.size()), request, writer);
}

Recipe setMergeMethod(const PlanRequest &request, const std::string &method, MergeWriter &writer)
{
    return changeMerge(
        request,
        [&](MergeSettings &settings) {
            // Each method has defaults of its own for these.
            if (settings.method != method)
                std::erase_if(settings.parameters,
                              [](const merging::MergeParameter &one) { return one.isSwitch; });
            settings.method = method;
        },
        writer);
}

Recipe setMergeParameter(const PlanRequest &request, merging::MergeParameter parameter, MergeWriter &writer)
{
    if (std::ranges::count(parameter.curve, parameter.curve.at(0)) == std::ssize(parameter.curve))
        parameter.curve.resize(1);
    // The first of a name counts.
    return changeMerge(
        request,
        [&](MergeSettings &settings) { settings.parameters.insert(settings.parameters.begin(), parameter); },
        writer);
}

Recipe setOutputDType(const PlanRequest &request, const std::string &name, MergeWriter &writer)
{
    const std::optional<merging::RecordedMerge> merge = checkRecordedMerge(request, writer);
    PlanRequest changed = request;
    changed.recipe = name.empty() ? removeField(request.recipe, {"output", "dtype"})
                                  : setField(request.recipe, {"output", "dtype"}, name);
    return merge && merge->isIntact ? withMerge(merge->settings, changed, writer) : changed.recipe;
}

} // namespace tensorgraft
