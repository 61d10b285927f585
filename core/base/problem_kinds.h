#pragma once

#include "core/base/diagnostic.h"

#include <string_view>

namespace tensorgraft {

/// The kinds of problem that a user may allow. Whoever reports one must still make the output.
const std::vector<std::string> &allowableKinds();
bool isAllowable(std::string_view kind);
/// Whether there is a problem of another kind, so that no output can be made.
bool isImpossible(const Diagnostics &diagnostics);
/// Throws Error, with the nearest kind, for any other word.
void requireAllowable(std::string_view kind);

} // namespace tensorgraft
