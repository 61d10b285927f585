#pragma once

#include "core/compute/script.h"

namespace tensorgraft {

/// Throws Error unless each is a key with nothing but captures in it, such as `blocks.<i>.<rest...>`.
void checkKeyPatterns(const std::vector<std::string> &patterns);

/// For each slot, whether a pattern matches it or a slot that it is tied to. Throws Error, starting with
/// `what`, for a pattern that matches none.
std::vector<bool> slotsMatching(const std::vector<compute::Slot> &slots,
                                const std::vector<std::string> &patterns, std::string_view what);

} // namespace tensorgraft
