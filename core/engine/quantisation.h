#pragma once

#include <string>

namespace tensorgraft {

struct Conversion;

/// Whether that name for `--quantize` means block-scaled float8.
bool namesFloat8(const std::string &quantize);

/// Throws Error for an unknown `--quantize`, or one that the output's format cannot hold.
void checkQuantisationSuits(const Conversion &conversion);

} // namespace tensorgraft
