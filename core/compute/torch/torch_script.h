#pragma once

#include "core/compute/script.h"

#include <memory>

namespace tensorgraft::compute {

std::unique_ptr<Script> loadTorchScript(const std::string &path, int gpu);

} // namespace tensorgraft::compute
