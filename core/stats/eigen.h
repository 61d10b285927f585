#pragma once

#include "core/base/context.h"

#include <vector>

namespace tensorgraft {

struct Eigensystem {
    enum class Parts { Values, ValuesAndVectors };

    /// The largest first.
    std::vector<double> values;
    /// A row of unit length for each value.
    std::vector<double> vectors;
};

/// Of a finite symmetric matrix, [size, size], of which only the lower triangle counts.
Eigensystem eigensystemOf(std::vector<double> matrix, std::size_t size, Eigensystem::Parts parts,
                          const Context &context);

} // namespace tensorgraft
