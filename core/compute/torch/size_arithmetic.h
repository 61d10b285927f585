#pragma once

#include <c10/core/Scalar.h>

#include <string_view>
#include <vector>

namespace tensorgraft::compute {

/// Python's arithmetic on sizes, numbers and flags, by the name of its function: "floordiv", "sym_max".
/// Throws Error.
c10::Scalar computeWithSizes(std::string_view function, const std::vector<c10::Scalar> &operands);

} // namespace tensorgraft::compute
