#pragma once

#include "core/compute/module.h"

// The functions whose results IEEE 754 fixes to the bit. They need no LibTorch, and gain nothing from a GPU.
namespace tensorgraft::compute {

bool isExact(Function function);
/// `out` overlaps no input.
void runExactly(const Task &task, std::byte *out);

} // namespace tensorgraft::compute
