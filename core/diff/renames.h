#pragma once

#include "core/diff/explain.h"

namespace tensorgraft {

struct Rename {
    /// Positions among A's tensors and among B's; never the same.
    std::size_t from;
    std::size_t to;
    /// Without a summary when the dtype stays.
    Explanation cast;
};

/// Pairs tensors that hold the same values, perhaps cast, by fingerprint. Nulls are passed over, and so are
/// values that several tensors of a side hold, such as zero biases: nothing tells which went where.
std::vector<Rename> findRenames(const Tensors &a, const Tensors &b, const Context &context);

} // namespace tensorgraft
