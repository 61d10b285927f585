#include "core/model/config/size_followers.h"

#include "core/model/config/axis_meanings.h"
#include "core/model/config/known.h"
#include "core/model/config/row_origins.h"
#include "core/model/config/tokenizer.h"

#include <fmt/core.h>

#include <cmath>

namespace tensorgraft::config {
namespace {

std::optional<std::int64_t> idPastTheEnd(const Value &ids, std::int64_t former, std::int64_t present)
{
    for (const Value &id : ids.isList() ? ids.asList() : Value::List{ids}) {
        if (id.isInteger() && id.asInteger() >= present && id.asInteger() < former)
            return id.asInteger();
    }
    return std::nullopt;
}

void checkTokenIds(Mending &mending, const std::string &path, std::int64_t former, std::int64_t present)
{
    ConfigFile &config = mending.config;
    const auto check = [&](ConfigFile &file, const std::string &section) {
        for (const Field &field : fieldsIn(file, section)) {
            const std::string own = section + field.name;
            const auto id = matchesOneOf(known("token_ids").asList(), field.name)
                                ? idPastTheEnd(file.after(own), former, present)
                                : std::nullopt;
            const std::string stated = config.isPatched(own) ? own : sectionOf(path) + field.name;
            if (id && &file != &config && config.isPatched(stated))
                file.follow(own, config.after(stated));
            else if (id)
                file.problem(
                    fmt::format("{} is {}, past the end of a vocabulary of {}; set it with output.config",
                                own, *id, present));
        }
    };
    check(config, sectionOf(path));
    check(config, "");
    if (ConfigFile *generation = mending.follower("generation_config.json"))
        check(*generation, "");

    const std::string prefix = Tokenizer::prefixFor(mending.files, mending.component.prefix);
    try {
        const Tokenizer tokenizer(mending.files, prefix);
        if (tokenizer.size() > present && !tokenizer.isFromRecipe())
            config.problem(
                fmt::format("{} is now {}, but the tokenizer gives ids up to {}; write a smaller one "
                            "with output.files",
                            path, present, tokenizer.size() - 1));
    } catch (const Error &error) {
        if (Tokenizer::isIn(mending.files, prefix))
            config.problem(fmt::format("{} is now {}, which may be less than the tokenizer has: {}", path,
                                       present, error.what()));
    }
}

/// Another part of the model that has no table of its own is tied to this one.
void followSharedVocabulary(Mending &mending, std::int64_t former, std::int64_t present)
{
    ConfigFile &config = mending.config;
    std::set<std::string> withTable;
    for (const Weight &weight : mending.after) {
        if (std::ranges::count(weight.tensor->shape(), former) > 0)
            withTable.insert(sectionsOf(config.original(), weight.key).front());
    }
    for (const std::string &section : allSections(config.original())) {
        const std::string path = section + sizeEntry("vocabulary").at("section_adds").asText();
        if (config.integerBefore(path) == former && !config.isRequired(path) && !withTable.contains(section))
            config.follow(path, present);
    }
}

/// A router may first choose among groups of experts, which go by their numbers.
void checkExpertGroups(Mending &mending, const std::string &path, std::int64_t former, std::int64_t present)
{
    ConfigFile &config = mending.config;
    const Value &names = known("expert_groups");
    const auto pathOf = [&](const char *name) { return sectionOf(path) + names.at(name).asText(); };
    const auto stated = [&](const char *name) {
        const Value value = config.after(pathOf(name));
        return value.isInteger() ? std::clamp<std::int64_t>(value.asInteger(), 1, INT32_MAX) : 1;
    };
    const std::int64_t groups = stated("count");
    if (groups == 1)
        return;
    // A group is judged by its best two.
    const std::int64_t size = present / groups;
    if (present % groups != 0 || size < 2 || stated("chosen") > groups ||
        stated("chosen") * size < stated("experts_chosen")) {
        config.problem(
            fmt::format("{} is {}, and {} experts make no such groups to choose from; set it and {} with "
                        "output.config",
                        pathOf("count"), groups, present, pathOf("chosen")));
        return;
    }
    for (const Weight &weight : config.isPatched(pathOf("count")) ? Weights() : mending.after) {
        const Weight *source = mending.sourceOf(weight);
        if (!source || weight.tensor->rank() != 2 ||
            !endsWithOneOf(listIn(names, "routers"), moduleOf(weight.name)))
            continue;
        const RowOrigins origins = rowOrigins(source->tensor, weight.uncast, mending.context);
        for (std::int64_t row = 0; row < std::ssize(origins); ++row) {
            if (origins[row] < 0 || origins[row] * groups / former == row / size)
                continue;
            config.problem(
                fmt::format("{} is {}, and expert {} of {} would join another group; change each group "
                            "alike, or state the field with output.config",
                            pathOf("count"), groups, origins[row], mending.shown(weight)));
            return;
        }
    }
}

/// An adapter's scale is its alpha over its rank, or over the root of that, and must stay.
void keepScale(ConfigFile &config, const std::string &path, double ratio)
{
    const Value *alpha = config.before("lora_alpha");
    if (!alpha || !alpha->isNumber())
        return;
    const double now =
        alpha->asNumber() * (config.after("use_rslora") == Value(true) ? std::sqrt(ratio) : ratio);
    config.follow("lora_alpha",
                  now == std::floor(now) && std::abs(now) < 1e9 ? Value(std::llround(now)) : Value(now));
    const Value *own = config.before("alpha_pattern");
    if (own && own->isMap() && !own->asMap().empty() && !config.isPatched("alpha_pattern"))
        config.problem(fmt::format(
            "{} changes the scale of the modules in alpha_pattern; set that with output.config", path));
}

} // namespace

void followSize(Mending &mending, const std::string &size, const std::string &path, std::int64_t former,
                std::int64_t present)
{
    ConfigFile &config = mending.config;
    if (size == "vocabulary" && present < former)
        checkTokenIds(mending, path, former, present);
    if (size == "vocabulary")
        followSharedVocabulary(mending, former, present);
    if (size == "experts")
        checkExpertGroups(mending, path, former, present);
    if (size == "rank")
        keepScale(config, path, static_cast<double>(present) / static_cast<double>(former));
    for (const Value &name : listIn(known("at_most"), size)) {
        const std::string limited = sectionOf(path) + name.asText();
        if (const Value value = config.after(limited); value.isInteger() && value.asInteger() > present)
            config.problem(fmt::format("{} is {}, but {} is now {}; set it with output.config", limited,
                                       value.asInteger(), path, present));
    }

    const Value *followers = known("followers").find(size);
    if (!followers || std::ranges::count(sectionsOf(config.original(), ""), sectionOf(path)) == 0)
        return;
    const bool isLimit = size == "positions";
    const std::int64_t reserved =
        isLimit && matchesOneOf(known("two_positions_reserved").asList(), typeOf(config, {sectionOf(path)}))
            ? 2
            : 0;
    for (const Field &follower : followers->asMap()) {
        ConfigFile *file = mending.follower(follower.name);
        for (const Value &field : file ? follower.value.asList() : Value::List()) {
            const std::int64_t stated = file->integerBefore(field.asText()).value_or(0);
            if (stated == former - reserved || (isLimit && stated > present - reserved && stated <= former))
                file->follow(field.asText(), present - reserved);
        }
    }
}

} // namespace tensorgraft::config
