#pragma once

#include <string>
#include <vector>

// The module is not linked to CUDA, so that it loads where there is none.
namespace tensorgraft::compute {

/// Loads LibTorch's CUDA half when there is a driver; returns why not, or nothing. It must come before
/// any use of LibTorch, which looks for that half only once.
std::string loadTorchCuda();

/// The GPUs that the driver lists.
std::vector<std::string> gpuNames();

} // namespace tensorgraft::compute
