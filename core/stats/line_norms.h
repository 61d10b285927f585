#pragma once

#include "core/tensor/tensor.h"

namespace tensorgraft {

/// The L2 norm of each row and each column. Those of more than `mostLines` are left empty.
struct LineNorms {
    static constexpr std::int64_t mostLines = 1 << 19;

    std::vector<double> rows;
    std::vector<double> columns;
};

/// One pass over a real matrix, on the calling thread.
LineNorms lineNormsOf(const Tensor &matrix, const Context &context = {});

} // namespace tensorgraft
