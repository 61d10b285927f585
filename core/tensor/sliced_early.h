#pragma once

#include "core/tensor/tensor.h"

namespace tensorgraft {

/// As sliced(), but before a cast that `base` ends in, which is then judged by this part's values alone.
TensorPtr slicedEarly(const TensorPtr &base, std::size_t axis, std::int64_t start, std::int64_t length,
                      std::int64_t step = 1);

} // namespace tensorgraft
