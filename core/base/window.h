#pragma once

#include <string>

namespace tensorgraft {

/// The window's program: this installation's, or else that of another on the PATH or in ~/.local. Empty when
/// there is none.
std::string findWindow();

} // namespace tensorgraft
