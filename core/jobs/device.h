#pragma once

#include <string>

namespace tensorgraft {

struct Recipe;

namespace jobs {

/// For a process that runs one job: for `cpu`, LibTorch's CUDA half is then never loaded. Throws Error for a
/// device that does not work.
void dedicateTo(const std::string &device);

/// `cpu` or `cuda:N`. Asking loads LibTorch, unless no op of the recipe needs it.
std::string deviceFor(const Recipe &recipe, const std::string &device);

} // namespace jobs
} // namespace tensorgraft
