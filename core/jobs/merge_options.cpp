#include "core/jobs/merge_options.h"

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/io/paths.h"
#include "core/recipe/parse_setting.h"

#include <fmt/core.h>

namespace tensorgraft::jobs {
namespace {

using merging::MergeConfig;

bool isNamedLikeConfig(const std::string &path)
{
    return lowerCase(path).ends_with(".yml") || lowerCase(path).ends_with(".yaml");
}

Value::List valuesOf(const MergeConfig &config, const std::string &option, const std::string &parameter,
                     const Value::List &given)
{
    Value::List values;
    try {
        for (const Value &value : given)
            values.push_back(merging::parameterValue(parameter, value));
        if (!config.method->find(parameter))
            throw Error(fmt::format("{} has no '{}'", config.method->name, parameter));
        if (values.empty())
            throw Error("the list is empty");
    } catch (const Error &error) {
        throw Error(fmt::format("{}: {}", option, error.what()));
    }
    return values;
}

Value::List listIn(const Options &options, const std::string &option)
{
    Value::List items;
    for (const std::string &item : splitText(joinText(options.all(option), ","), ','))
        items.emplace_back(trimmed(item));
    return items;
}

/// One value for all, or one for each model that was named and is no base.
void shareOut(const Value::List &values, const std::string &option, const std::string &parameter,
              const std::vector<merging::SliceSource *> &models)
{
    if (values.size() != 1 && values.size() != models.size())
        throw Error(fmt::format("{} lists {} numbers for {}; give one, or one for each model but the base",
                                option, values.size(), counted(std::ssize(models), "model")));
    for (std::size_t at = 0; at < models.size(); ++at)
        models[at]->parameters.push_back({.name = parameter, .gradient = {values[at % values.size()]}});
}

/// MODEL+ADAPTER, where both are there and nothing has the whole name.
merging::ModelName modelNamed(const std::string &text)
{
    const std::vector<std::string> parts = splitText(text, '+');
    if (parts.size() == 2 && !isNameTaken(text) && std::ranges::all_of(parts, isNameTaken))
        return {parts[0], parts[1]};
    return {text};
}

MergeConfig spelledOut(const Options &options)
{
    MergeConfig config{.method = &merging::methodNamed(options.text("--method"))};
    const merging::MergeMethod &method = *config.method;
    const std::vector<std::string> paths = options.all("MODEL");
    if (const auto file = std::ranges::find_if(paths, isNamedLikeConfig); file != paths.end())
        throw FileError(*file, "a config states its own method, so leave out --method");
    if (options.has("--base") && !method.hasBase)
        throw Error(fmt::format("{} has no base; name that model with the others", method.name));
    std::optional<std::size_t> base;
    // Between two models, the first is where the path starts.
    if (options.has("--base") || (method.hasBase && method.mostModels == 2))
        base = config.add(modelNamed(options.text("--base", paths.at(0))));

    merging::Slice slice;
    for (const std::string &path : paths)
        slice.sources.push_back({config.add(modelNamed(path))});
    std::vector<merging::SliceSource *> weighed;
    for (merging::SliceSource &source : slice.sources) {
        if (source.model != base)
            weighed.push_back(&source);
    }
    if (paths.size() < 2 && method.mostModels > 1 && (!base || weighed.empty()))
        throw Error("a merge needs two models or more");
    for (const auto &[option, parameter] :
         {std::pair("--weights", "weight"), std::pair("--density", "density")}) {
        if (options.has(option))
            shareOut(valuesOf(config, option, parameter, listIn(options, option)), option, parameter,
                     weighed);
    }
    if (options.has("--t"))
        config.parameters.push_back(
            {.name = "t", .gradient = valuesOf(config, "--t", "t", listIn(options, "--t"))});
    for (const std::string &text : options.all("--set")) {
        const Field set = parseSetting(text);
        const auto isSet = [&](const merging::FilteredValue &value) { return value.name == set.name; };
        if (std::ranges::any_of(config.parameters, isSet) ||
            std::ranges::any_of(slice.sources.back().parameters, isSet))
            throw Error(fmt::format("--set: '{}' is given twice", set.name));
        config.parameters.push_back(
            {.name = set.name,
             .gradient = valuesOf(config, "--set", set.name,
                                  set.value.isList() ? set.value.asList() : Value::List{set.value})});
    }
    for (const merging::MethodParameter &parameter : method.parameters) {
        if (parameter.usual)
            config.parameters.push_back(
                {.name = std::string(parameter.name), .gradient = {*parameter.usual}});
    }
    config.addSlice(std::move(slice), base, 0);
    return config;
}

MergeConfig fromFile(const Options &options)
{
    const std::vector<std::string> paths = options.all("MODEL");
    if (paths.size() != 1 || isFolderAt(paths[0]))
        throw Error("merge takes one mergekit file, or models and a --method: " +
                    joinText(merging::methodNames(), ", "));
    for (const char *option : {"--base", "--weights", "--density", "--t", "--set"}) {
        if (options.has(option))
            throw Error(fmt::format("{} goes with --method; a config states that itself", option));
    }
    return merging::readMergeConfig(paths[0]);
}

} // namespace

MergeConfig mergeConfigFrom(const Options &options)
{
    MergeConfig config = options.has("--method") ? spelledOut(options) : fromFile(options);
    if (options.has("--tokenizer")) {
        if (config.tokenizer)
            config.fail(config.tokenizer->line, "the config names a tokenizer, so leave out --tokenizer");
        config.tokenizer = merging::tokenizerFrom(options.text("--tokenizer"));
    }
    if (options.has("--dtype")) {
        config.outDtype = parseDType(options.text("--dtype"));
        if (!isFloating(*config.outDtype))
            throw Error(fmt::format("--dtype casts floating tensors, and {} is not a floating dtype",
                                    options.text("--dtype")));
        // Which rounds nothing but float64, and that the methods need.
        config.dtype = config.dtype.value_or(DType::Float32);
    }
    return config;
}

} // namespace tensorgraft::jobs
