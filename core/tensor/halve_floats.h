#pragma once

#include "core/tensor/dtype.h"

namespace tensorgraft {

/// The commonest cast, to bfloat16 or float16, with AVX2 where the processor has it.
/// Returns whether a finite value became infinite.
bool halveFloats(const float *in, std::byte *out, DType to, std::int64_t count);

} // namespace tensorgraft
