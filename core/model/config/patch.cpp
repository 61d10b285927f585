#include "core/model/config/known.h"
#include "core/model/config/mending.h"

#include <fmt/core.h>

#include <unordered_set>

namespace tensorgraft::config {
namespace {

/// The sections that speak of the model as a whole.
bool isOutermost(const ConfigFile &config, const std::string &section)
{
    return std::ranges::count(sectionsOf(config.original(), ""), section) > 0;
}

/// The settings of rotary positions were once fields of their own, and are now read from a map.
void followRotary(ConfigFile &config, const std::string &section)
{
    const Value &names = known("rotary");
    const std::string holder = section + names.at("map").asText();
    const std::string former = section + names.at("former_map").asText();
    const auto hasNoEffect = [&](const std::string &path, const std::string &read) {
        config.problem(fmt::format("{} in output.config has no effect, since the library reads {}; set that",
                                   path, read));
    };
    const Value stated = config.after(holder);
    // One map for each kind of layer.
    const bool isNested = stated.isMap() && std::ranges::any_of(stated.asMap(), &Value::isMap, &Field::value);
    const bool isReplaced = config.after(former).isMap();
    if (isReplaced && config.isPatched(holder) && !stated.isNull() && !config.isPatched(former))
        hasNoEffect(holder, former);
    if (config.isPatched(former) && stated.isMap() && !config.isPatched(holder)) {
        const Value *kind = stated.find(names.at("kind").asText());
        if (isNested || (!isReplaced && kind && *kind != names.at("plain_kind")))
            hasNoEffect(former, holder);
    }
    for (const Value &entry : listIn(names, "fields")) {
        const std::string &name = entry.asText();
        const std::string path = section + name;
        if (!config.isPatched(path)) {
            // The former map takes the place of the whole new one.
            if (isReplaced && config.isPatched(former) && stated.find(name))
                config.follow(path, stated.at(name));
            if (!section.empty() && isOutermost(config, section) && config.isPatched(name) &&
                !config.before(name))
                hasNoEffect(name, path);
            continue;
        }
        if (isNested && !config.isPatched(holder))
            hasNoEffect(path, holder + ", for each kind of layer");
        for (const std::string &map : {holder, former}) {
            if (config.after(map).find(name))
                config.follow(fmt::format("{}.{}", map, name), config.after(path));
        }
    }
}

/// Generating reads its own file, and not the config.
void followGeneration(const ConfigFile &config, ConfigFile &generation, const std::string &path)
{
    const std::string name = path.substr(sectionOf(path).size());
    const Value *stated = generation.before(name);
    const bool isId = matchesOneOf(known("generation_ids").asList(), name);
    if (!isId && (!stated || name.starts_with('_')))
        return;
    const Value value = config.after(path);
    if (!isId || !stated || !stated->isList() || !value.isInteger()) {
        generation.follow(name, value);
        return;
    }
    // Its other end tokens stay.
    Value::List ids = stated->asList();
    if (std::ranges::count(ids, value) > 0)
        return;
    if (const Value *former = config.before(path))
        std::erase(ids, *former);
    ids.insert(ids.begin(), value);
    generation.follow(name, ids);
}

/// A weight that the switch would have the library miss or ignore, or empty.
std::string contradictionOf(const Mending &mending, const Value &entry, const std::string &section, bool isOn)
{
    std::unordered_set<std::string_view> keys;
    for (const Weight &weight : mending.after)
        keys.insert(weight.key);
    const auto isInSection = [&](const Weight &weight) {
        return std::ranges::count(sectionsOf(mending.config.original(), weight.key), section) > 0;
    };
    bool hasSome = false;
    for (const Weight &weight : mending.after) {
        hasSome = hasSome || (matchesOneOf(listIn(entry, "keys"), weight.name) && isInSection(weight));
        if (!weight.key.ends_with(".weight") ||
            !endsWithOneOf(listIn(entry, "biases"), moduleOf(weight.name)))
            continue;
        const std::string bias = std::string(moduleOf(weight.key)) + ".bias";
        if (keys.contains(bias) != isOn && isInSection(weight))
            return mending.component.prefix + bias;
    }
    return isOn && entry.find("keys") && !hasSome ? "weights like " + listIn(entry, "keys")[0].asText() : "";
}

bool isFlag(const ConfigFile &config, const std::string &path)
{
    if (const Value *before = config.before(path))
        return before->isBool();
    return std::ranges::any_of(known("switches").asList(), [&](const Value &entry) {
        return matchesOneOf(listIn(entry, "fields"), path.substr(sectionOf(path).size()));
    });
}

} // namespace

void followPatch(Mending &mending)
{
    ConfigFile &config = mending.config;
    if (config.patchedPaths().empty() || mending.component.library != "transformers")
        return;
    for (const std::string &section : allSections(config.original()))
        followRotary(config, section);
    for (const std::string &path : config.patchedPaths()) {
        if (config.isSetToNull(path) && isFlag(config, path))
            config.problem(fmt::format(
                "output.config sets {} to null, but transformers needs true or false in a flag", path));
        if (!isOutermost(config, sectionOf(path)))
            continue;
        if (ConfigFile *generation = mending.follower("generation_config.json"))
            followGeneration(config, *generation, path);
    }
}

void checkSwitches(Mending &mending)
{
    ConfigFile &config = mending.config;
    for (const std::string &path : config.patchedPaths()) {
        const Value value = config.flagAfter(path);
        if (!value.isBool() || (config.before(path) && *config.before(path) == value))
            continue;
        const std::string section = sectionOf(path);
        const std::string type = typeOf(config, {section});
        for (const Value &entry : known("switches").asList()) {
            if (!matchesOneOf(listIn(entry, "fields"), path.substr(section.size())) ||
                (entry.find("types") && !matchesOneOf(listIn(entry, "types"), type)))
                continue;
            const std::string weight = contradictionOf(mending, entry, section, value.asBool());
            if (weight.empty())
                continue;
            config.problem(fmt::format("output.config sets {} to {}, but the output {} {}", path,
                                       describe(config.after(path)), value.asBool() ? "lacks" : "still has",
                                       weight));
            break;
        }
    }
}

} // namespace tensorgraft::config
