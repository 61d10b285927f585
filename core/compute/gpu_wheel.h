#pragma once

#include <string>

// Packages carry only the CPU half of LibTorch. The whole torch wheel, installed in a folder of the user's,
// takes its place.
namespace tensorgraft::compute {

/// The shell command that installs the wheel where loadGpuWheel() looks.
std::string gpuWheelCommand();

/// Loads the wheel's LibTorch if it is installed; this must come before the module is loaded. Tries once.
/// Returns why an installed wheel is not used, and otherwise nothing.
const std::string &loadGpuWheel();

} // namespace tensorgraft::compute
