#include "core/plan/rename_table.h"

#include "core/recipe/sequences.h"
#include "core/recipe/template.h"

#include <fmt/core.h>

namespace tensorgraft {

RenameTable::RenameTable(const Rule &rule, const Scope &scope) : m_isUsed(rule.rename.size())
{
    const auto textOf = [&](const std::string &text) {
        return evaluate(parseKeyTemplate(text), scope).asText();
    };
    for (const auto &[old, replacement] : rule.rename) {
        m_entries.emplace_back(textOf(old), textOf(replacement));
        if (m_entries.back().first.empty())
            throw Error(fmt::format("'{}' in 'rename' gives no text to look for", old));
    }
}

std::string RenameTable::apply(std::string key) const
{
    for (std::size_t i = 0; i < m_entries.size(); ++i) {
        const auto &[old, replacement] = m_entries[i];
        if (replaceAll(key, old, replacement) && old != replacement)
            m_isUsed[i] = true;
    }
    return key;
}

Expression RenameTable::appliedTo(Expression key) const
{
    Value::Map table;
    for (const auto &[old, replacement] : m_entries)
        table.push_back({old, replacement});
    return {Expression::Kind::Call, "replace", {}, {std::move(key), {.value = std::move(table)}}};
}

std::optional<std::string> RenameTable::undo(const std::string &key) const
{
    std::string original = key;
    for (std::size_t i = m_entries.size(); i > 0; --i)
        replaceAll(original, m_entries[i - 1].second, m_entries[i - 1].first);
    return apply(original) == key ? std::optional(original) : std::nullopt;
}

Pattern anyKey()
{
    return {{{.capture = Capture{.name = "#key", .crossesSegments = true}}}};
}

} // namespace tensorgraft
