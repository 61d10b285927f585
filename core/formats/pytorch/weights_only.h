#pragma once

#include <string_view>

namespace tensorgraft::pytorch {

/// Whether torch.load(weights_only=True) accepts a pickle that names this class or function.
bool weightsOnlyAllows(std::string_view global);

} // namespace tensorgraft::pytorch
