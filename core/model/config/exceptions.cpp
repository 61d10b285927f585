#include "core/model/config/exceptions.h"

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/model/config/known.h"
#include "core/model/encodings/scheme.h"

namespace tensorgraft::config {
namespace {

std::string fromStart(const std::string &pattern)
{
    return pattern.find('|') == std::string::npos ? '^' + pattern : "^(?:" + pattern + ')';
}

} // namespace

std::optional<Exceptions> Exceptions::of(const Value &scheme)
{
    using encodings::fieldOf;
    const Value *rule =
        known("exceptions").find(lowerCase(encodings::textOf(fieldOf(scheme, "quant_method"))));
    if (!rule)
        return std::nullopt;
    const Value::List &fields = listIn(*rule, "fields");
    const auto stated = std::ranges::find_if(
        fields, [&](const Value &field) { return fieldOf(scheme, field.asText()).isList(); });
    Exceptions exceptions;
    exceptions.m_field = (stated == fields.end() ? fields.front() : *stated).asText();
    const bool areWhole = rule->find("whole_names") != nullptr;
    exceptions.m_hasHead = rule->find("always_head") || (stated == fields.end() && !areWhole);
    if (stated == fields.end())
        return exceptions;
    try {
        Value::Map own;
        Value::Map outer;
        for (const Value &entry : listIn(scheme, exceptions.m_field)) {
            const std::string &text = entry.asText();
            const bool isPlain = text.find_first_of("\\^$*+?()[]{}|") == std::string::npos;
            if (areWhole)
                own.push_back({text.starts_with("re:") ? fromStart(text.substr(3)) + ".*" : '^' + text, 1});
            else if (!isPlain)
                outer.push_back({fromStart(text), 1});
            else {
                own.push_back({text, 1});
                outer.push_back({'^' + text.substr(0, text.find_last_not_of('.') + 1), 1});
            }
        }
        exceptions.m_own = ModulePatterns(own);
        exceptions.m_outer = ModulePatterns(outer);
    } catch (const Error &) {
        return std::nullopt;
    }
    return exceptions;
}

bool Exceptions::has(const std::string &module, const std::string &name) const
{
    const auto isOneOf = [&](const char *list) {
        return endsWithOneOf(known(list).asList(), moduleOf(name));
    };
    if ((m_hasHead && (isOneOf("output_layers") || isOneOf("classifiers"))) || m_own.find(module))
        return true;
    for (std::size_t end = 0; end != std::string::npos;) {
        end = module.find('.', end + 1);
        if (m_outer.find(module.substr(0, end)))
            return true;
    }
    return false;
}

} // namespace tensorgraft::config
