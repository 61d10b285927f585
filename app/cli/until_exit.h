#pragma once

#include <memory>
#include <vector>

namespace tensorgraft::cli {

/// Never freed: the process ends soon, and taking a large plan apart costs a fifth of making it.
template <typename Large>
Large &untilExit(Large value)
{
    // Reachable, so that a leak checker stays quiet.
    static auto *const kept = new std::vector<std::unique_ptr<Large>>;
    return *kept->emplace_back(std::make_unique<Large>(std::move(value)));
}

} // namespace tensorgraft::cli
