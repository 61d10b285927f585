#include "core/model/config/config_file.h"

#include "core/base/error.h"
#include "core/base/json.h"
#include "core/model/config/json_text.h"
#include "core/model/config/known.h"

#include <fmt/core.h>

namespace tensorgraft::config {
namespace {

Value orNull(const Value *value)
{
    return value ? *value : Value();
}

void put(std::string &text, const std::string &path, const Value &value)
{
    if (value.isNull())
        removeAt(text, path);
    else
        setAt(text, path, value);
}

} // namespace

ConfigFile::ConfigFile(std::string name, std::string text, Diagnostics &diagnostics)
    : m_name(std::move(name)), m_diagnostics(diagnostics), m_original(parseJson(text)),
      m_text(std::move(text))
{
    if (!m_original.isMap())
        throw Error("it holds no JSON map");
}

const Value *ConfigFile::before(const std::string &path) const
{
    return findAt(m_original, path);
}

std::optional<std::int64_t> ConfigFile::integerBefore(const std::string &path) const
{
    // No size is larger, and sizes are multiplied.
    const Value *value = before(path);
    return value && value->isInteger() && value->asInteger() >= 0 && value->asInteger() <= INT32_MAX
               ? std::optional(value->asInteger())
               : std::nullopt;
}

Value ConfigFile::after(const std::string &path) const
{
    if (const auto edit = m_edits.find(path); edit != m_edits.end())
        return edit->second;
    return isInRemoved(path) ? Value() : orNull(findAt(m_patched ? *m_patched : m_original, path));
}

bool ConfigFile::isInRemoved(const std::string &path) const
{
    return std::ranges::any_of(m_edits, [&](const auto &edit) {
        return edit.second.isNull() && path.starts_with(edit.first + '.');
    });
}

void ConfigFile::patch(const std::string &path, const Value &value)
{
    if (value.isMap() && after(path).isMap() && !endsWithOneOf(known("replaced_whole").asList(), path)) {
        for (const Field &field : value.asMap())
            patch(path + '.' + field.name, field.value);
        return;
    }
    const bool writesNull = value.isNull() && path.ends_with('.');
    const std::string name = path.substr(0, path.size() - (writesNull ? 1 : 0));
    try {
        if (name.empty() || name.starts_with('.') || name.ends_with('.') ||
            name.find("..") != std::string::npos)
            throw Error(fmt::format("'{}' names no field", path));
        std::string text = m_text;
        writesNull ? setAt(text, name, value) : put(text, name, value);
        m_patched = parseJson(text);
        m_text = std::move(text);
        if (std::ranges::count(m_patchedPaths, name) == 0)
            m_patchedPaths.push_back(name);
    } catch (const Error &error) {
        problem(fmt::format("in output.config, {}", error.what()));
    }
}

bool ConfigFile::isSetToNull(const std::string &path) const
{
    const Value *stated = m_patched && isPatched(path) ? findAt(*m_patched, path) : nullptr;
    return stated && stated->isNull();
}

bool ConfigFile::isPatched(const std::string &path) const
{
    return std::ranges::any_of(m_patchedPaths, [&](const std::string &patched) {
        return patched == path || patched.starts_with(path + '.') || path.starts_with(patched + '.');
    });
}

void ConfigFile::require(const std::string &path, const Value &value, const std::string &witness,
                         const Value &implied)
{
    const auto [found, isFirst] = m_claims.try_emplace(path, Claim{value, witness});
    Claim &claim = found->second;
    if (claim.isContested || (!isFirst && claim.value == value))
        return;
    if (isPatched(path)) {
        // A list in place of a number describes each layer by itself.
        const Value stated = value.isBool() ? flagAfter(path) : after(path);
        const bool isRemoved = stated.isNull() && !isSetToNull(path);
        const bool wasNull = before(path) && before(path)->isNull();
        claim.isContested = stated != value && !(stated.isList() && value.isInteger()) &&
                            !(stated.isNull() && (isRemoved || wasNull) && value == implied);
        if (claim.isContested)
            problem(fmt::format("output.config {} {}{}, but it must be {} for {}",
                                isRemoved ? "removes" : "sets", path,
                                isRemoved ? "" : " to " + describe(after(path)), describe(value), witness));
    } else if (!isFirst) {
        claim.isContested = true;
        m_edits.erase(path);
        problem(fmt::format("{} cannot be both {}, for {}, and {}, for {}; change those alike", path,
                            describe(claim.value), claim.witness, describe(value), witness));
    } else if (value != implied || !orNull(before(path)).isNull()) {
        follow(path, value);
    }
}

void ConfigFile::follow(const std::string &path, const Value &value)
{
    if (!isPatched(path) && !isInRemoved(path) && value != orNull(before(path)))
        m_edits[path] = value;
}

void ConfigFile::problem(const std::string &message)
{
    if (m_problems.insert(message).second)
        m_diagnostics.push_back({Diagnostic::Severity::Problem, "config", m_name + ": " + message});
}

std::optional<std::string> ConfigFile::rewritten() const
{
    std::string text = m_text;
    std::set<std::string> paths(m_patchedPaths.begin(), m_patchedPaths.end());
    for (const auto &[path, value] : m_edits) {
        put(text, path, value);
        paths.insert(path);
    }
    bool isChanged = false;
    for (const std::string &path : paths) {
        const Value *was = before(path);
        const Value is = after(path);
        const bool isAbsent = is.isNull() && !isSetToNull(path);
        if (was ? !isAbsent && describe(*was) == describe(is) && *was == is : isAbsent)
            continue;
        isChanged = true;
        m_diagnostics.push_back(
            {Diagnostic::Severity::Note, "config",
             fmt::format("{}: {} was {}, and is {}", m_name, path, was ? describe(*was) : "absent",
                         isAbsent ? "removed" : "now " + describe(is))});
    }
    return isChanged ? std::optional(std::move(text)) : std::nullopt;
}

} // namespace tensorgraft::config
