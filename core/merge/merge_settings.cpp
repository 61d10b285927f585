#include "core/merge/merge_settings.h"

#include "core/base/text.h"
#include "core/merge/merge_recipe.h"
#include "core/model/model.h"
#include "core/recipe/edit_recipe.h"
#include "core/recipe/format_recipe.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <utility>

namespace tensorgraft::merging {
namespace {

constexpr std::string_view recordMark = "# The rules were written from: ";
constexpr std::size_t mostPoints = 1000;

double usualValueOf(const MethodParameter &parameter)
{
    const Value &value = parameter.fallback;
    return value.isBool()          ? double(value.asBool())
           : value.isNumber()      ? value.asNumber()
           : parameter.name == "t" ? 0.5
                                   : 1;
}

/// As on the command line, a parameter at its default is left out of the rules.
bool isStated(const MergeParameter &parameter, const MergeMethod &method)
{
    const MethodParameter &known = *method.find(parameter.name);
    return known.isRequired || parameter.curve != std::vector{usualValueOf(known)};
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

std::optional<DType> floatingDTypeOf(const Recipe &recipe)
{
    const Value &name = recipe.output.dtype.value;
    const std::optional<DType> dtype = name.isText() ? findDType(name.asText()) : std::nullopt;
    return dtype && isFloating(*dtype) ? dtype : std::nullopt;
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

Members membersOf(const PlanRequest &request)
{
    Members members;
    for (const PlanSource &source : request.sources) {
        if (modelOf(*source.checkpoint).adapter)
            throw FileError(source.checkpoint->path(), "it holds an adapter; fold that into its base first");
        members.emplace_back(source.checkpoint->path(), source,
                             wantedRoots(request.sourceRoot, request.recipe.sourceRoots));
    }
    return members;
}

std::vector<std::pair<std::string, std::int64_t>> mainListsOf(const Member &member)
{
    std::map<std::string, std::int64_t> counts;
    for (const config::Weight &weight : member.weights) {
        const auto layer = member.layerOf(weight);
        if (const config::LayerList *list = layer ? &member.lists.at(layer->first.start) : nullptr;
            list && member.isMain(*list))
            counts.emplace(layer->second.start, list->count);
    }
    return {counts.begin(), counts.end()};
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

/// With all else that writing them anew would replace.
std::string rulesOf(const Recipe &recipe)
{
    return formatRecipe({.params = recipe.params,
                         .lets = recipe.lets,
                         .rules = recipe.rules,
                         .unmatched = recipe.unmatched,
                         .output = {.tokens = recipe.output.tokens}});
}

/// Of all that depends on the settings and on the models' keys and tokens.
std::string digestOf(const Recipe &plain)
{
    Recipe::Output output{.files = plain.output.files, .config = plain.output.config};
    std::erase_if(output.files, [](const Setting &file) { return file.value == Value(false); });
    const std::string text = rulesOf(plain) + formatRecipe({.output = std::move(output)});
    return fmt::format("x{:08x}", XXH32(text.data(), text.size(), 0));
}

struct Record {
    MergeSettings settings;
    std::string digest;
    int line = 0;
};

std::optional<Record> recordIn(const Recipe &recipe, std::size_t models)
{
    const std::string_view text = recipe.text;
    const std::size_t at = text.starts_with(recordMark) ? 0 : text.find('\n' + std::string(recordMark));
    if (at == std::string_view::npos)
        return std::nullopt;
    const std::size_t start = text.find(recordMark, at) + recordMark.size();
    const int line = static_cast<int>(std::ranges::count(text.substr(0, start), '\n')) + 1;
    try {
        const Value record = parseYamlValue(text.substr(start, text.find('\n', start) - start));
        return Record{settingsFrom(record, models), record.at("digest").asText(), line};
    } catch (const Error &error) {
        throw RecipeError(recipe.path, line, std::string("the settings of the merge: ") + error.what());
    }
}

} // namespace

std::optional<std::pair<std::int64_t, std::int64_t>> RecordedMerge::layerOf(std::string_view key) const
{
    for (const auto &[start, count] : lists) {
        const std::string_view rest = key.starts_with(start) ? key.substr(start.size()) : "";
        if (const auto number = parseInteger(rest.substr(0, rest.find_first_of("./"))))
            return std::pair(*number, count);
    }
    return std::nullopt;
}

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

std::optional<MergeSettings> settingsIn(const Recipe &recipe, std::size_t models)
{
    const std::optional<Record> record = recordIn(recipe, models);
    return record ? std::optional(record->settings) : std::nullopt;
}

Recipe recipeFor(const MergeSettings &settings, const PlanRequest &request, const Recipe::Output &former)
{
    const Recipe &old = request.recipe;
    Diagnostics foundAgainByThePlan;
    const Recipe plain =
        mergeRecipe(configFor(settings, request), membersOf(request), old.seed, foundAgainByThePlan);
    Value record = recordOf(settings, request.sources.size());
    record.set("digest", digestOf(plain));
    Recipe recipe = parseRecipe(std::string(recordMark) + formatYaml(record) + '\n' + plain.text);
    if (!old.sourceRoots.empty())
        recipe = setField(recipe, {"source", "root"}, Value::listOf(old.sourceRoots));
    if (!old.allow.empty())
        recipe = setField(recipe, {"allow"}, Value::listOf(old.allow));
    if (!old.output.root.value.isNull())
        recipe = setField(recipe, {"output", "root"}, old.output.root.value);
    for (const auto &[name, member] :
         {std::pair("values", &Recipe::Output::values), std::pair("metadata", &Recipe::Output::metadata),
          std::pair("files", &Recipe::Output::files), std::pair("config", &Recipe::Output::config)}) {
        for (const Setting &setting : old.output.*member) {
            const auto isSame = [&](const Setting &written) {
                return written.name == setting.name && written.value == setting.value;
            };
            if (std::ranges::none_of(former.*member, isSame))
                recipe = setField(recipe, {"output", name, setting.name}, setting.value);
        }
    }
    return recipe;
}

std::optional<RecordedMerge> checkRecordedMerge(const PlanRequest &request)
{
    if (request.sources.size() < 2 || request.reverse)
        return std::nullopt;
    const std::optional<Record> record = recordIn(request.recipe, request.sources.size());
    if (!record)
        return std::nullopt;
    for (std::size_t at = 0; at < request.sources.size(); ++at) {
        if (request.sources[at].prefix != prefixOfModel(at))
            throw Error("the recipe is a merge; name its models in their order, as m0=MODEL m1=MODEL");
    }
    RecordedMerge merge{record->settings};
    const Members members = membersOf(request);
    const Recipe plain =
        mergeRecipe(configFor(merge.settings, request), members, request.recipe.seed, merge.found);
    const bool isStale = digestOf(plain) != record->digest;
    if (isStale) {
        merge.found.push_back(
            {.kind = "doubt",
             .message = "the merge's rules were written from other settings than its comment has, or "
                        "for models with other keys or tokens; write them anew",
             .line = record->line});
    }
    merge.isIntact =
        !isStale && request.recipe.requirements.empty() && rulesOf(plain) == rulesOf(request.recipe);
    merge.written = {.files = plain.output.files, .config = plain.output.config};
    // An earlier tokenizer must not pass for the user's own.
    if (isStale)
        merge.written = {.files = request.recipe.output.files, .config = request.recipe.output.config};
    if (plain.hash == request.recipe.hash)
        merge.command = commandFor(merge.settings, request);
    merge.lists = mainListsOf(members[0]);
    return merge;
}

void addFindings(Diagnostics &planned, const Diagnostics &found)
{
    if (std::ranges::any_of(found,
                            [](const Diagnostic &one) { return one.isProblem() && one.kind == "merge"; }))
        std::erase_if(planned, [](const Diagnostic &one) { return one.kind == "op"; });
    // A merge may well be merged again in the same way.
    std::erase_if(planned, [](const Diagnostic &one) {
        return one.kind == "applied_twice" || (one.kind == "root" && one.message.ends_with("the root '/'"));
    });
    planned.insert(planned.begin(), found.begin(), found.end());
}

} // namespace tensorgraft::merging
