#pragma once

#include "core/tensor/tensor.h"

namespace tensorgraft::config {

/// For each row, the one that it was, or -1.
using RowOrigins = std::vector<std::int64_t>;

/// By their values, which tell whatever ops have moved them. A row is still known when it is rounded, scaled,
/// or cut at its end. Reads both tensors unless they are one. Either may be null.
RowOrigins rowOrigins(const TensorPtr &was, const TensorPtr &is, const Context &context);

} // namespace tensorgraft::config
