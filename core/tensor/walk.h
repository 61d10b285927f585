#pragma once

#include "core/tensor/shape.h"
#include "core/tensor/strided_copy.h"

#include <optional>

namespace tensorgraft {

/// The order in which a view visits the elements of its base.
struct Walk {
    std::int64_t offset = 0;
    /// As few as can be: none of size one, and no neighbours that step as one would. The last moves fastest.
    std::vector<CopyAxis> axes;

    bool isContiguous() const { return axes.empty() || (axes.size() == 1 && axes[0].sourceStride == 1); }
};

Walk walkOf(std::int64_t offset, const Shape &shape, const Strides &strides);

/// `outer` walks the result of `inner`, and stays inside it. Gives the one walk that does both, if any.
std::optional<Walk> composed(const Walk &outer, const Walk &inner);

} // namespace tensorgraft
