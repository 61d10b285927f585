#pragma once

#include "core/base/context.h"
#include "core/compute/module.h"
#include "core/tensor/dtype.h"

namespace tensorgraft {

/// As compute::run(), but reports a problem when an infinity comes from finite values, or a NaN from values
/// that hold none.
void computeChecked(const compute::Task &task, std::byte *out, const Context &context);

bool isFinite(const compute::Array &array);

void reportNotFinite(const Context &context);

} // namespace tensorgraft
