#pragma once

#include "core/recipe/pattern.h"
#include "core/recipe/recipe.h"

namespace tensorgraft {

/// A rule's `rename`, with its placeholders evaluated. The methods throw Error.
class RenameTable {
public:
    using Entry = std::pair<std::string, std::string>;

    RenameTable(const Rule &rule, const Scope &scope);

    const std::vector<Entry> &entries() const { return m_entries; }
    /// Whether that entry has changed a key so far.
    bool isUsed(std::size_t entry) const { return m_isUsed[entry]; }

    std::string apply(std::string key) const;
    /// The expression that applies the table to what `key` gives.
    Expression appliedTo(Expression key) const;
    /// Takes every replacement in the key to be the table's work, which gives one of the possible originals.
    /// Empty when the table would not make this key of that one.
    std::optional<std::string> undo(const std::string &key) const;

private:
    std::vector<Entry> m_entries;
    mutable std::vector<bool> m_isUsed;
};

/// Takes a whole key, under a name that no recipe can have.
Pattern anyKey();

} // namespace tensorgraft
