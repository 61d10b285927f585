#include "core/merge/merge_settings.h"

#include "core/base/text.h"
#include "core/recipe/format_recipe.h"

#include <fmt/core.h>

#include <utility>

namespace tensorgraft::merging {
namespace {

constexpr std::size_t mostPoints = 1000;

double usualValueOf(const MethodParameter &parameter)
{
    const Value &value = parameter.fallback;
    return parameter.usual ? *parameter.usual : value.isBool() ? double(value.asBool()) : value.asNumber();
}

/// As on the command line, a parameter at its default is left out of the rules.
bool isStated(const MergeParameter &parameter, const MergeMethod &method)
{
    const MethodParameter &known = *method.find(parameter.name);
    return known.isRequired() || parameter.curve != std::vector{usualValueOf(known)};
}

Value::List gradientOf(const MergeParameter &parameter)
{
    return parameter.isSwitch ? Value::List{parameter.curve.at(0) != 0}
                              : Value::listOf(parameter.curve).asList();
}

Value valueOf(const MergeParameter &parameter)
{
    const Value::List gradient = gradientOf(parameter);
    return gradient.size() == 1 ? gradient[0] : Value(gradient);
}

std::optional<DType> floatingDTypeOf(const Recipe &recipe)
{
    const Value &name = recipe.output.dtype.value;
    const std::optional<DType> dtype = name.isText() ? findDType(name.asText()) : std::nullopt;
    return dtype && isFloating(*dtype) ? dtype : std::nullopt;
}

/// The options for one name's parameters; empty where only a config file could say that.
std::optional<std::vector<std::string>> optionsFor(const std::vector<MergeParameter> &alike)
{
    const std::string &name = alike[0].name;
    std::vector<std::string> values;
    values.reserve(alike.size());
    for (const MergeParameter &parameter : alike)
        values.push_back(formatYaml(valueOf(parameter)));
    const bool areFlat =
        std::ranges::all_of(alike, [](const MergeParameter &one) { return one.curve.size() == 1; });
    if (areFlat && (name == "weight" || name == "density" || name == "t"))
        return {{name == "weight" ? "--weights" : "--" + name, joinText(values, ",")}};
    if (std::ranges::count(values, values[0]) == std::ssize(values))
        return {{"--set", name + '=' + values[0]}};
    return std::nullopt;
}

} // namespace

std::string prefixOfModel(std::size_t position)
{
    return fmt::format("m{}", position);
}

std::vector<std::string> methodsFor(std::size_t models)
{
    std::vector<std::string> names;
    for (const MergeMethod &method : allMethods()) {
        if (models >= method.fewestModels && models <= method.mostModels)
            names.emplace_back(method.name);
    }
    return names;
}

MergeSettings fittedTo(MergeSettings settings, std::size_t models)
{
    if (std::ranges::count(methodsFor(models), settings.method) == 0)
        settings.method = allMethods().front().name;
    const MergeMethod &method = methodNamed(settings.method);
    const std::vector<MergeParameter> former = std::exchange(settings.parameters, {});
    const auto add = [&](const MethodParameter &known, std::optional<std::size_t> model) {
        const auto kept = std::ranges::find_if(
            former, [&](const MergeParameter &one) { return one.name == known.name && one.model == model; });
        settings.parameters.push_back({std::string(known.name), model,
                                       kept == former.end() ? std::vector{usualValueOf(known)} : kept->curve,
                                       known.fallback.isBool(),
                                       known.name != "weight" && known.name != "lambda"});
    };
    for (const MethodParameter &known : method.parameters) {
        if (!known.isOfModel)
            add(known, std::nullopt);
        for (std::size_t model = method.hasBase ? 1 : 0; known.isOfModel && model < models; ++model)
            add(known, model);
    }
    return settings;
}

Value recordOf(const MergeSettings &settings, std::size_t models)
{
    Value record = Value::Map{{"method", settings.method}, {"models", models}};
    if (!settings.tokenizer.empty())
        record.set("tokenizer", settings.tokenizer);
    for (const MergeParameter &parameter : settings.parameters)
        record.set(parameter.model ? prefixOfModel(*parameter.model) + '.' + parameter.name : parameter.name,
                   valueOf(parameter));
    return record;
}

MergeSettings settingsFrom(const Value &record, std::size_t models)
{
    if (record.at("models") != Value(models))
        throw Error(
            fmt::format("it merges {} models, and {} are given", describe(record.at("models")), models));
    MergeSettings settings{record.at("method").asText()};
    methodNamed(settings.method).checkCount(models);
    if (const Value *tokenizer = record.find("tokenizer"))
        settings.tokenizer = tokenizer->asText();
    if (!tokenizerFrom(settings.tokenizer).path.empty())
        throw Error("'tokenizer' is base or union");
    settings = fittedTo(std::move(settings), models);
    for (MergeParameter &parameter : settings.parameters) {
        const Value &given = record.at(
            parameter.model ? prefixOfModel(*parameter.model) + '.' + parameter.name : parameter.name);
        parameter.curve.clear();
        for (const Value &point : given.isList() ? given.asList() : Value::List{given}) {
            const Value value = parameterValue(parameter.name, point);
            parameter.curve.push_back(value.isBool() ? double(value.asBool()) : value.asNumber());
        }
        if (parameter.curve.empty() || parameter.curve.size() > mostPoints)
            throw Error(fmt::format("'{}' must have from 1 to {} values", parameter.name, mostPoints));
    }
    return settings;
}

MergeConfig configFor(const MergeSettings &settings, const PlanRequest &request)
{
    MergeConfig config{.method = &methodNamed(settings.method), .outDtype = floatingDTypeOf(request.recipe)};
    if (config.outDtype)
        config.dtype = DType::Float32;
    if (!settings.tokenizer.empty())
        config.tokenizer = tokenizerFrom(settings.tokenizer);
    Slice slice;
    for (const PlanSource &source : request.sources)
        slice.sources.push_back({config.add({source.checkpoint->path()})});
    for (const MergeParameter &parameter : settings.parameters) {
        if (isStated(parameter, *config.method))
            (parameter.model ? slice.sources.at(*parameter.model).parameters : config.parameters)
                .push_back({.name = parameter.name, .gradient = gradientOf(parameter)});
    }
    config.addSlice(std::move(slice), config.method->hasBase ? std::optional<std::size_t>(0) : std::nullopt,
                    0);
    return config;
}

std::vector<std::string> commandFor(const MergeSettings &settings, const PlanRequest &request)
{
    const MergeMethod &method = methodNamed(settings.method);
    std::vector<std::string> words{"merge"};
    for (const PlanSource &source : request.sources) {
        if (method.hasBase && words.size() == 1)
            words.emplace_back("--base");
        words.push_back(source.checkpoint->path());
    }
    words.insert(words.end(), {"--method", settings.method});
    for (const MethodParameter &known : method.parameters) {
        std::vector<MergeParameter> alike;
        std::ranges::copy_if(settings.parameters, std::back_inserter(alike),
                             [&](const MergeParameter &one) { return one.name == known.name; });
        if (std::ranges::none_of(alike, [&](const MergeParameter &one) { return isStated(one, method); }))
            continue;
        const auto options = optionsFor(alike);
        if (!options)
            return {};
        std::ranges::copy(*options, std::back_inserter(words));
    }
    const auto add = [&](const char *option, const std::string &value) {
        if (!value.empty())
            words.insert(words.end(), {option, value});
    };
    const std::optional<DType> dtype = floatingDTypeOf(request.recipe);
    add("--tokenizer", settings.tokenizer);
    add("--dtype", std::string(dtype ? dtypeName(*dtype) : ""));
    add("--seed", request.recipe.seed == 0 ? "" : std::to_string(request.recipe.seed));
    for (const std::string &kind : request.recipe.allow)
        add("--allow", kind);
    return words;
}

} // namespace tensorgraft::merging
