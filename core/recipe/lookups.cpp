#include "core/recipe/lookups.h"

#include "core/base/text.h"
#include "core/recipe/budget.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft {
namespace {

/// A search through so few is as quick as a table.
constexpr std::size_t shortLength = 32;
constexpr std::size_t maxTables = 64;

std::size_t lengthOf(const Value &value)
{
    return value.isText()  ? value.asText().size()
           : value.isMap() ? value.asMap().size()
                           : value.asList().size();
}

/// describe() would go through all of a long one.
std::string describeList(const Value &list)
{
    const auto length = std::ssize(list.asList());
    return list.asList().size() > shortLength ? "a list of " + counted(length, "item") : describe(list);
}

const Value *findField(const SharedValue &map, const std::string &name, const Scope &scope)
{
    if (map->asMap().size() <= shortLength)
        return map->find(name);
    const TextPositions::Table &table = *scope.positions().of(map);
    const auto found = table.find(name);
    return found == table.end() ? nullptr : &map->asMap()[found->second].value;
}

std::optional<std::size_t> findItem(const SharedValue &list, const Value &wanted, const Scope &scope)
{
    const Value::List &items = list->asList();
    if (const auto *table =
            wanted.isText() && items.size() > shortLength ? scope.positions().of(list) : nullptr) {
        const auto found = table->find(wanted.asText());
        return found == table->end() ? std::nullopt : std::optional(found->second);
    }
    for (std::size_t i = 0; i < items.size(); ++i) {
        Budget::spend(weightOf(items[i]));
        if (applyOperator("==", items[i], wanted).asBool())
            return i;
    }
    return std::nullopt;
}

} // namespace

const TextPositions::Table *TextPositions::of(const SharedValue &container)
{
    auto known = m_entries.find(container.get());
    if (known == m_entries.end() || known->second.container.expired()) {
        Budget::spend(static_cast<std::int64_t>(lengthOf(*container)));
        std::erase_if(m_entries, [](const auto &entry) { return entry.second.container.expired(); });
        if (m_entries.size() == maxTables)
            m_entries.clear();
        std::optional<Table> table;
        if (container->isMap() || std::ranges::all_of(container->asList(), &Value::isText))
            table.emplace(lengthOf(*container));
        for (std::size_t i = 0; table && i < lengthOf(*container); ++i)
            table->try_emplace(
                container->isMap() ? container->asMap()[i].name : container->asList()[i].asText(), i);
        known = m_entries.emplace(container.get(), Entry{container, std::move(table)}).first;
    }
    return known->second.table ? &*known->second.table : nullptr;
}

SharedValue element(const SharedValue &container, const Value &index, const Scope &scope)
{
    if (container->isMap()) {
        const std::string name = asKeyText(index);
        if (const Value *found = findField(container, name, scope))
            return {container, found};
        std::vector<std::string> names;
        for (std::size_t i = 0; i < std::min(lengthOf(*container), maxNamesForHint + 1); ++i)
            names.push_back(container->asMap()[i].name);
        throw Error(fmt::format("there is no field '{}'{}", name, nearestHint(name, names)));
    }
    const Value::List &items = container->asList();
    const std::int64_t position = index.asInteger();
    if (position < -std::ssize(items) || position >= std::ssize(items))
        throw Error(fmt::format("{} has no item {}", describeList(*container), position));
    return {container, &items[position < 0 ? position + std::ssize(items) : position]};
}

bool contains(const SharedValue &whole, const Value &part, const Scope &scope)
{
    if (whole->isText()) {
        Budget::spend(weightOf(*whole));
        return whole->asText().find(asKeyText(part)) != std::string::npos;
    }
    return whole->isMap() ? findField(whole, asKeyText(part), scope) != nullptr
                          : findItem(whole, part, scope).has_value();
}

SharedValue callLookup(std::string_view function, const std::vector<SharedValue> &arguments,
                       const Scope &scope)
{
    const std::size_t least = function == "len" ? 1 : 2;
    requireArgumentCount(function, arguments.size(), least, function == "get" ? 3 : least);
    const SharedValue &container = arguments[0];
    if (function == "len")
        return std::make_shared<Value>(lengthOf(*container));
    if (function == "index") {
        if (const std::optional<std::size_t> position = findItem(container, *arguments[1], scope))
            return std::make_shared<Value>(*position);
        throw Error(fmt::format("{} is not in {}", describe(*arguments[1]), describeList(*container)));
    }
    if (const Value *found =
            container->asMap().empty() ? nullptr : findField(container, asKeyText(*arguments[1]), scope))
        return {container, found};
    return arguments.size() == 3 ? arguments[2] : std::make_shared<Value>();
}

std::string nearestHint(std::string_view typed, const std::vector<std::string> &names)
{
    return names.empty() || names.size() > maxNamesForHint
               ? ""
               : fmt::format("; the nearest is '{}'", nearestName(typed, names));
}

} // namespace tensorgraft
