#include "core/merge/parameters.h"

#include <fmt/core.h>

#include <span>

namespace tensorgraft::merging {

ParameterResolver::ParameterResolver(const MergeConfig &config) : m_config(config)
{
    const auto add = [&](const Parameters &scope) {
        for (const FilteredValue &value : scope)
            m_filters.insert(value.filter);
    };
    add(config.parameters);
    for (const Slice &slice : config.slices) {
        add(slice.parameters);
        for (const SliceSource &source : slice.sources)
            add(source.parameters);
    }
    m_filters.erase("");
}

void ParameterResolver::appendFilters(std::string_view key, std::vector<bool> &held) const
{
    for (const std::string_view filter : m_filters)
        held.push_back(key.find(filter) != std::string_view::npos);
}

Value ParameterResolver::resolve(const MethodParameter &parameter, const Slice &slice,
                                 const SliceSource *source, const std::string &key, double depth)
{
    const FilteredValue *first = nullptr;
    const Parameters none;
    for (const Parameters *scope :
         {source ? &source->parameters : &none, &slice.parameters, &m_config.parameters}) {
        for (const FilteredValue &value : *scope) {
            if (value.name == parameter.name && key.find(value.filter) != std::string::npos) {
                m_fitted.insert(&value);
                first = first ? first : &value;
            }
        }
    }
    if (!first && parameter.isRequired())
        m_config.fail((source ? source : slice.sources.data())->line,
                      fmt::format("{} needs a '{}' for {}{}", m_config.method->name, parameter.name, key,
                                  source ? " of " + m_config.models[source->model].shown() : ""));
    return first ? first->at(depth) : Value();
}

Value ParameterResolver::argumentsFor(const Slice &slice, const std::string &key,
                                      const std::vector<std::string> &sourceKeys, double depth)
{
    const MergeMethod &method = *m_config.method;
    Value arguments = Value::Map{{"method", method.name}};
    for (const MethodParameter &parameter : method.parameters) {
        Value::List values;
        if (!parameter.isOfModel)
            values.push_back(resolve(parameter, slice, nullptr, key, depth));
        for (std::size_t at = method.hasBase ? 1 : 0; parameter.isOfModel && at < slice.sources.size(); ++at)
            values.push_back(resolve(parameter, slice, &slice.sources[at], sourceKeys[at], depth));
        const auto areAll = [&](const Value &value) {
            return std::ranges::count(values, value) == std::ssize(values);
        };
        if (areAll(Value()) && !values.empty())
            continue;
        std::ranges::replace(values, Value(), parameter.fallback);
        arguments.set(parameter.name, values.size() == 1 ? values[0] : Value(values));
    }
    return arguments;
}

Diagnostics ParameterResolver::idleValues() const
{
    Diagnostics warnings;
    const MergeMethod &method = *m_config.method;
    const auto check = [&](const Parameters &scope, bool isOfModel) {
        for (const FilteredValue &value : scope) {
            const MethodParameter *parameter = method.find(value.name);
            if (value.name == "int8_mask" || m_fitted.contains(&value))
                continue;
            const std::string cause = !parameter ? fmt::format("{} has no such parameter", method.name)
                                      : isOfModel && !parameter->isOfModel
                                          ? "it is one for the whole merge, and stands under a model"
                                      : value.filter.empty()
                                          ? ""
                                          : fmt::format("no key holds its filter, '{}'", value.filter);
            if (!cause.empty())
                warnings.push_back({Diagnostic::Severity::Warning, "merge",
                                    m_config.placed(value.line, fmt::format("'{}' has no effect, since {}",
                                                                            value.name, cause))});
        }
    };
    check(m_config.parameters, false);
    for (const Slice &slice : m_config.slices) {
        check(slice.parameters, false);
        for (const SliceSource &source : std::span(slice.sources).subspan(method.hasBase ? 1 : 0))
            check(source.parameters, true);
    }
    return warnings;
}

} // namespace tensorgraft::merging
