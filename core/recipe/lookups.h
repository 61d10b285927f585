#pragma once

#include "core/recipe/expression.h"

#include <array>
#include <unordered_map>

// Looking into a list or a dict without copying it, so that a rule can ask a long one about each key.
// All throw Error.
namespace tensorgraft {

/// Remembers where the texts of long lists and the fields of long dicts are.
class TextPositions {
public:
    /// The first position of each.
    using Table = std::unordered_map<std::string_view, std::size_t>;

    /// Null for a list that holds anything but text.
    const Table *of(const SharedValue &container);

private:
    struct Entry {
        std::weak_ptr<const Value> container;
        std::optional<Table> table;
    };
    std::unordered_map<const Value *, Entry> m_entries;
};

/// `container[index]`
SharedValue element(const SharedValue &container, const Value &index, const Scope &scope);
/// `part in whole`
bool contains(const SharedValue &whole, const Value &part, const Scope &scope);

constexpr std::array<std::string_view, 3> lookupFunctions = {"get", "index", "len"};
SharedValue callLookup(std::string_view function, const std::vector<SharedValue> &arguments,
                       const Scope &scope);

/// "; the nearest is 'x'", or nothing where there are no names, or too many to try for each key.
std::string nearestHint(std::string_view typed, const std::vector<std::string> &names);
constexpr std::size_t maxNamesForHint = 1000;

} // namespace tensorgraft
