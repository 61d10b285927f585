#pragma once

#include "core/base/context.h"
#include "core/match/names/numbered_key.h"
#include "core/match/names/vocabulary.h"

// The arithmetic on layer numbers that lets one rule stand for many links.
namespace tensorgraft::matching {

/// A link as numbers: those of its first source, its part in an unstack, then those of its other keys.
struct Row {
    std::size_t link = 0;
    Numbers numbers;
};

using Rows = std::vector<const Row *>;
/// The numbers of keys that look like the rows' first sources, and are not among them.
using OtherKeys = std::vector<const Numbers *>;

/// A rule for rows that differ only in their numbers: what stands in each column.
struct IndexFormula {
    Words cells;
    std::string when;
    Rows rows;
};

/// What the columns of the rows are.
struct Columns {
    /// So many, from the left, can be captured.
    std::size_t inputs = 0;
    /// So many belong to `from`, where captures are only repeated.
    std::size_t patterns = 0;
    /// The column of a stack or an unstack, or -1.
    int across = -1;
};

/// Few formulas that together hold for the rows, and for none of the other keys. With `literal`, one for each
/// row or stack.
std::vector<IndexFormula> indexFormulasFor(const Rows &rows, const OtherKeys &otherKeys, Columns columns,
                                           bool literal, const Context &context);

} // namespace tensorgraft::matching
