#pragma once

namespace tensorgraft {

/// Whether this code is in a library, inside somebody else's process. A guest neither forks nor loads
/// LibTorch, since its host may hold threads, a GPU and another LibTorch: it starts a HelperProcess.
bool isGuest();

} // namespace tensorgraft
