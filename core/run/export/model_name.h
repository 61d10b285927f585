#pragma once

#include <string>

namespace tensorgraft {

enum class ModelKind { None, Package, Trace, Folder, Timm, Torchvision, PythonFile };

/// Runs nothing, and reads no more than headers and configs. A path that exists is never a library's name.
ModelKind kindOfModel(const std::string &text);

} // namespace tensorgraft
