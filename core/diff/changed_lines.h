#pragma once

#include "core/tensor/tensor.h"

namespace tensorgraft {

/// The rows, or the columns, outside which two matrices have the same bits.
struct ChangedLines {
    static constexpr std::size_t mostRanges = 100;

    bool areRows = true;
    std::int64_t count = 0;
    /// The first runs of them, each with its start and its stop.
    std::vector<std::pair<std::int64_t, std::int64_t>> ranges;
};

/// Whichever are fewer. Empty when more than half of the rows differ, and of the columns too. The matrices
/// have one shape and one real dtype.
std::optional<ChangedLines> findChangedLines(const Tensor &a, const Tensor &b, const Context &context);

} // namespace tensorgraft
