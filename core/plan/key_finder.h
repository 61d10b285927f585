#pragma once

#include "core/checkpoint/root.h"
#include "core/recipe/pattern.h"

#include <array>

namespace tensorgraft {

/// Finds the keys that may fit a pattern without trying them all. The first few patterns are served by a
/// scan, which is cheaper than an index; later ones by the rarest run of words in their plain text.
class KeyFinder {
public:
    /// `side` must outlive it.
    KeyFinder(const Rooted &side, Context context) : m_side(side), m_context(std::move(context)) {}

    /// Visits, in the file's order, every item that fits and some that do not, until `visit` returns false.
    void visitCandidates(const Pattern &pattern, const std::function<bool(const Item &)> &visit);

private:
    /// The items by the hashes of their runs of so many words. Runs that share a bucket are not told apart.
    struct Table {
        std::vector<std::uint32_t> starts;
        std::vector<const Item *> items;
    };
    using Items = std::span<const Item *const>;

    const Table &tableFor(std::size_t level);
    Items narrowed(const Pattern &pattern);

    const Rooted &m_side;
    Context m_context;
    int m_scans = 0;
    /// For runs of 1, 2, 4, … words; each is built when it is first needed.
    std::array<Table, 5> m_tables;
};

} // namespace tensorgraft
