#include "core/merge/merge_config.h"

#include "core/base/installation.h"
#include "core/base/json.h"
#include "core/base/text.h"
#include "core/io/file.h"
#include "core/io/paths.h"
#include "core/recipe/yaml_tree.h"

#include <fmt/core.h>

#include <cmath>
#include <set>

namespace tensorgraft::merging {
namespace {

bool isSamePlace(const std::string &a, const std::string &b)
{
    return a == b || (!a.empty() && !b.empty() && !realPathOf(a).empty() && realPathOf(a) == realPathOf(b));
}

bool isSwitch(const std::string &name)
{
    // It only says how mergekit stores a mask.
    std::set<std::string> names = {"int8_mask"};
    if (names.contains(name))
        return true;
    for (const MergeMethod &method : allMethods()) {
        if (const MethodParameter *parameter = method.find(name))
            return parameter->fallback.isBool();
        for (const MethodParameter &other : method.parameters)
            names.emplace(other.name);
    }
    throw Error(fmt::format("there is no parameter '{}'; there are {}", name,
                            joinText({names.begin(), names.end()}, ", ")));
}

} // namespace

Value FilteredValue::at(double depth) const
{
    const double place = depth * static_cast<double>(gradient.size() - 1);
    const auto below = static_cast<std::size_t>(place);
    if (gradient[below].isBool() || below + 1 == gradient.size() || gradient[below] == gradient[below + 1])
        return gradient[below];
    // To as many digits as float32 uses, so that a recipe reads 0.3 and not 0.30000000000000004.
    return plainScalarValue(
        fmt::format("{:.9g}", std::lerp(gradient[below].asNumber(), gradient[below + 1].asNumber(),
                                        place - static_cast<double>(below))));
}

std::optional<std::size_t> MergeConfig::find(const ModelName &name) const
{
    for (std::size_t at = 0; at < models.size(); ++at) {
        if (isSamePlace(models[at].path, name.path) && isSamePlace(models[at].adapter, name.adapter))
            return at;
    }
    return std::nullopt;
}

std::size_t MergeConfig::add(const ModelName &name)
{
    if (const std::optional<std::size_t> known = find(name))
        return *known;
    if (models.size() == maxModels)
        throw Error(fmt::format("a merge takes at most {} models", maxModels));
    models.push_back(name);
    return models.size() - 1;
}

void MergeConfig::addSlice(Slice slice, std::optional<std::size_t> base, int line)
{
    std::vector<SliceSource> &sources = slice.sources;
    for (auto source = sources.begin(); source != sources.end(); ++source) {
        if (std::ranges::count(sources.begin(), source, source->model, &SliceSource::model) > 0)
            fail(source->line, models[source->model].shown() + " is named twice");
    }
    const auto isBase = [&](const SliceSource &source) { return source.model == base; };
    if (base && !isSliced && std::ranges::none_of(sources, isBase))
        sources.push_back({.model = *base, .line = line});
    slice.hasBase = std::ranges::any_of(sources, isBase);
    std::ranges::stable_partition(sources, isBase);
    if (method->hasBase && !slice.hasBase)
        fail(line, base
                       ? fmt::format("the base, {}, must be among the slice's sources", models[*base].shown())
                       : fmt::format("{} needs a base; name it with {}", method->name,
                                     path.empty() ? "--base" : "base_model"));
    try {
        method->checkCount(sources.size());
    } catch (const Error &error) {
        fail(line, error.what());
    }
    slices.push_back(std::move(slice));
}

std::string MergeConfig::placed(int line, const std::string &text) const
{
    return path.empty() || line == 0 ? text : fmt::format("{}:{}: {}", path, line, text);
}

void MergeConfig::fail(int line, const std::string &cause) const
{
    if (path.empty())
        throw Error(cause);
    throw RecipeError(path, line, cause);
}

TokenizerSetting tokenizerFrom(const std::string &source)
{
    return {.path = source == "base" || source == "union" ? "" : source, .isUnion = source == "union"};
}

Value parameterValue(const std::string &name, const Value &given)
{
    Value value = given.isText() ? plainScalarValue(given.asText()) : given;
    if (!isSwitch(name)) {
        if (!value.isNumber() || !std::isfinite(value.asNumber()))
            throw Error(fmt::format("'{}' must be a number, and is {}", name, describe(given)));
        return value;
    }
    const std::string word = value.isText() ? lowerCase(value.asText()) : "";
    if (value == Value(true) || value == Value(1) || word == "yes" || word == "on")
        return true;
    if (value == Value(false) || value == Value(0) || word == "no" || word == "off")
        return false;
    throw Error(fmt::format("'{}' must be true or false, and is {}", name, describe(given)));
}

const Value &mergingData(std::string_view entry)
{
    static const Value data = parseJson(readSmallFile(resourcePath("merging.json"), 1 << 20));
    return data.at(entry);
}

} // namespace tensorgraft::merging
