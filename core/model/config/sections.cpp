#include "core/model/config/sections.h"

#include "core/base/text.h"
#include "core/model/config/known.h"

namespace tensorgraft::config {
namespace {

/// The entry of `sections` for a nested config, or a null value for any other field.
Value entryFor(const Field &field)
{
    if (!field.value.isMap())
        return {};
    const Value *type = field.value.find("model_type");
    for (const Value &entry : known("sections").asList()) {
        if (std::ranges::count(listIn(entry, "names"), Value(field.name)) > 0 ||
            (type && std::ranges::count(listIn(entry, "types"), *type) > 0))
            return entry;
    }
    if (!type || *type == Value(""))
        return {};
    return Value::Map{{"segments", Value::List{field.name.substr(0, field.name.rfind("_config")) + '*'}}};
}

void collect(const Value &config, const std::string &section, const std::vector<std::string> &segments,
             std::size_t first, Sections &found)
{
    std::vector<std::pair<const Field *, Value>> nested;
    for (const Field &field : config.asMap()) {
        if (Value entry = entryFor(field); !entry.isNull())
            nested.emplace_back(&field, std::move(entry));
    }
    bool isNamed = false;
    bool isOwn = true;
    for (std::size_t at = first; at < segments.size() && !isNamed; ++at) {
        for (const auto &[field, entry] : nested) {
            if (!matchesOneOf(listIn(entry, "segments"), segments[at]))
                continue;
            collect(field->value, section + field->name + '.', segments, at + 1, found);
            isNamed = true;
            // The outer config repeats the fields of the one that stands for the whole.
            isOwn = entry.find("has_the_rest");
        }
    }
    for (const auto &[field, entry] : nested) {
        if (!isNamed && entry.find("has_the_rest"))
            collect(field->value, section + field->name + '.', segments, first, found);
    }
    if (isOwn)
        found.push_back(section);
}

bool hasSegmentStarting(std::string_view key, const std::string &word)
{
    return key.starts_with(word) || key.find('.' + word) != std::string_view::npos;
}

} // namespace

Sections allSections(const Value &config)
{
    Sections found;
    for (const Field &field : config.asMap()) {
        for (const std::string &inner : entryFor(field).isNull() ? Sections() : allSections(field.value))
            found.push_back(field.name + '.' + inner);
    }
    found.emplace_back();
    return found;
}

Sections sectionsOf(const Value &config, std::string_view key)
{
    Sections found;
    // The parts of a layer have no configs of their own.
    const std::string form = formOf(key);
    collect(config, "", splitText(form.substr(0, form.find('#')), '.'), 0, found);
    return found;
}

std::string sectionOf(const std::string &path)
{
    return path.substr(0, path.rfind('.') + 1);
}

std::string typeOf(const ConfigFile &config, const Sections &sections)
{
    for (const std::string &section : sections) {
        for (const Value &field : known("type_fields").asList()) {
            if (const Value *type = config.before(section + field.asText()); type && type->isText())
                return type->asText();
        }
    }
    return {};
}

bool isInDecoder(std::string_view key)
{
    return hasSegmentStarting(key, "decoder");
}

std::vector<std::string> fieldsFor(const ConfigFile &config, const Value &entry, std::string_view key)
{
    const Sections sections =
        entry.find("in_every_section") ? allSections(config.original()) : sectionsOf(config.original(), key);
    std::vector<std::string> paths;
    const auto add = [&](std::string_view list) {
        for (const std::string &section : sections) {
            for (const Value &name : listIn(entry, list)) {
                if (const Value *value = config.before(section + name.asText()); value && !value->isNull())
                    paths.push_back(section + name.asText());
            }
        }
    };
    if (isInDecoder(key)) {
        add("decoder_fields");
        if (!paths.empty())
            return paths;
    } else if (hasSegmentStarting(key, "encoder")) {
        add("encoder_fields");
    }
    add("fields");
    return paths;
}

bool isNamedIn(const ConfigFile &config, const char *entry, std::string_view module)
{
    const Value *named = config.before(known(entry).asText());
    return named && (named->isList() ? std::ranges::count(named->asList(), Value(module)) > 0
                                     : *named == Value(module));
}

const Value::Map &fieldsIn(const ConfigFile &config, const std::string &section)
{
    static const Value::Map none;
    const Value *map =
        section.empty() ? &config.original() : config.before(section.substr(0, section.size() - 1));
    return map && map->isMap() ? map->asMap() : none;
}

} // namespace tensorgraft::config
