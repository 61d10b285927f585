#include "core/model/adapters/loaded_names.h"

#include "core/base/installation.h"
#include "core/base/json.h"
#include "core/io/file.h"
#include "core/model/adapters/adapter_keys.h"

#include <algorithm>

namespace tensorgraft {
namespace {

const Value &namesData(std::string_view field)
{
    static const Value all = parseJson(readSmallFile(resourcePath("loaded_names.json"), 1 << 20));
    return all.at(field);
}

std::string modelTypeOf(const Value &config)
{
    const Value *type = config.find("model_type");
    return type && type->isText() ? type->asText() : "";
}

bool nestsOneOf(const Value &config, const Value &models)
{
    return config.isMap() && std::ranges::any_of(config.asMap(), [&](const Field &field) {
               return isListed(models, modelTypeOf(field.value)) || nestsOneOf(field.value, models);
           });
}

} // namespace

std::string architectureOf(const Value &config)
{
    const Value *names = config.find("architectures");
    return names && names->isList() && !names->asList().empty() && names->asList()[0].isText()
               ? names->asList()[0].asText()
               : "";
}

LoadedNames::LoadedNames(const Value &config, const std::vector<std::string> &keys)
{
    const std::string type = modelTypeOf(config);
    const std::string architecture = architectureOf(config);
    if (type.empty())
        return;
    const auto addUnknown = [&](const Value *texts) {
        for (const Value &text : texts ? texts->asList() : Value::List())
            m_unknown.push_back(text.asText());
    };
    for (const Value &family : namesData("families").asList()) {
        const Value *models = family.find("models");
        if (!models || isListed(*models, type) || isListed(*models, architecture)) {
            if (const Value *names = family.find("names"))
                m_renames.push_back(names);
            addUnknown(family.find("unknown"));
        } else if (nestsOneOf(config, *models)) {
            addUnknown(family.find("unknown"));
            addUnknown(family.find("unknown_when_nested"));
        }
    }
    const bool hasHead = architecture.find("For") != std::string::npos || architecture.ends_with("HeadModel");
    if (const Value *outer = namesData("outer_modules").find(type);
        outer && hasHead &&
        std::ranges::none_of(keys, [&](const std::string &key) { return key.starts_with(outer->asText()); }))
        m_outerModule = outer->asText();
}

std::string LoadedNames::of(std::string key) const
{
    // A `^` in the data stands for the start.
    key.insert(0, "^");
    for (const Value *names : m_renames) {
        for (const auto &[from, to] : names->asMap()) {
            const std::size_t kept = from.starts_with('^') ? 1 : 0;
            if (const std::size_t at = key.find(from); at != std::string::npos)
                key.replace(at + kept, from.size() - kept, to.asText());
        }
    }
    return key.replace(0, 1, key.starts_with("^lm_head.") ? "" : m_outerModule);
}

bool LoadedNames::isSure(std::string_view name) const
{
    return std::ranges::none_of(
        m_unknown, [&](const std::string &text) { return name.find(text) != std::string::npos; });
}

} // namespace tensorgraft
