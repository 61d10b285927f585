#pragma once

#include "core/compute/module.h"

#include <ATen/core/Tensor.h>

// What the parts of the module share.
namespace tensorgraft::compute {

at::Device deviceOf(int gpu);

/// Opaque when we have no such dtype.
DType dtypeOf(at::ScalarType type);
/// Throws Error when LibTorch has no such dtype.
at::ScalarType scalarTypeOf(DType dtype);
/// Shares the elements.
at::Tensor wrapped(DType dtype, const Shape &shape, const std::byte *elements);
NamedArray arrayOf(std::string name, const at::Tensor &tensor);

/// By default cuDNN convolves with 10 bits of mantissa, far outside the default tolerance.
void useFullPrecision(int gpu);

enum class Threads { One, All };

/// For what the calling thread computes from now on. `All` is torch's default, which OMP_NUM_THREADS sets.
void useThreads(Threads threads);

/// One line, without LibTorch's traces.
std::string causeOf(const std::exception &error);

/// Inside a handler: throws GpuOutOfMemory, or an Error that starts with `lead`.
[[noreturn]] void rethrowAsError(int gpu, const std::string &lead);

} // namespace tensorgraft::compute
