#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tensorgraft {

/// The kinds of problem that a user may allow. Whoever reports one must still make the output.
const std::vector<std::string> &allowableKinds();
bool isAllowable(std::string_view kind);
/// Throws Error, with the nearest kind, for any other word.
void requireAllowable(std::string_view kind);

} // namespace tensorgraft
